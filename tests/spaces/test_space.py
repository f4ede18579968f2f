from forebear.spaces.space import Space


def recipes(space):
    return [space.recipe(space.settings_at(point)) for point in space.points()]


def test_orderings_are_every_subset_in_every_order():
    space = Space.parse({"lineage": {"orderings": ["a", "b", "c"], "max_rounds": 3}})
    assert len({recipe.name for recipe in recipes(space)}) == 3 + 6 + 6


def test_joint_rounds_can_be_searched():
    space = Space.parse({"lineage": {"orderings": ["a", "b"], "joint": True}})
    assert {recipe.name.split()[0] for recipe in recipes(space)} == {"a", "b", "a>b", "b>a", "a+b"}


def test_twenty_parents_need_only_an_axis_a_round():
    space = Space.parse({"lineage": {"orderings": [f"p{n}" for n in range(20)], "max_rounds": 4}})
    assert len(space.axes()) == 4


def test_settings_that_a_method_ignores_are_not_sampled():
    space = Space.parse(
        {
            "temperature": {"choice": [1, 2]},
            "distill_weight": {"choice": [0, 4]},
            "method": {"choice": ["tm", "tsft"]},
        }
    )
    assert list(space.points()) == [
        {"method": "tm"},
        {"method": "tsft", "distill_weight": 0},
        {"method": "tsft", "distill_weight": 4, "temperature": 1},
        {"method": "tsft", "distill_weight": 4, "temperature": 2},
    ]


def test_old_settings_are_found_in_a_wider_space_but_not_a_narrower():
    old = {"method": "tsft", "lineage": ["b", "a"], "temperature": 3.0}
    wider = Space.parse(
        {
            "method": "tsft",
            "lineage": {"orderings": ["a", "b", "c"]},
            "temperature": {"float": [1, 4]},
            "distill_weight": {"float": [1, 8]},
        }
    )
    assert wider.settings_at(wider.locate(old)) == old | {"distill_weight": 4.0}
    assert Space.parse({"method": "tsft", "temperature": {"float": [1, 2]}}).locate(old) is None
