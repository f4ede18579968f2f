import random
from dataclasses import replace
from math import inf

import pytest
import toy
from optuna.trial import TrialState

from forebear.search.pruning import is_hopeless, lead_over_curves
from forebear.search.ranking import Ranked, rank_parents
from forebear.search.sampling import Sampler
from forebear.spaces.space import Space
from forebear.stages.cost import flops
from forebear.stages.plans import Plan
from forebear.stages.records import Record
from forebear.stages.stage import graph

NAMES = [f"p{n}" for n in range(20)]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    _, store, data = toy.prepared(tmp_path_factory.mktemp("sampling"))
    return store, data.task


@pytest.fixture
def task(prepared):
    aunt = prepared[1].parents["aunt"]
    return replace(prepared[1], parents={name: replace(aunt, name=name, language=name) for name in NAMES})


def run(task, recipe, kind, trials, score, seed=0):
    """A search on made-up scores. The ranking puts the parents in the order of their names."""
    stored, tried = set(), []
    sampler = Sampler(
        Space.parse({"parent_training.max_steps": 2000} | recipe),
        kind,
        seed,
        ranking=[Ranked(name, 1000, 0.2 - 0.002 * rank) for rank, name in enumerate(NAMES)],
        plan=lambda settings: Plan.of(task, settings),
        cost=lambda goal: sum(flops(stage) for stage in graph([goal]) if stage not in stored),
    )
    while len(tried) < trials and (candidate := sampler.ask()):
        stored.update(candidate.plan.main_stages)
        sampler.tell(candidate, "complete", score(candidate.plan.recipe))
        tried.append(candidate.plan)
    return sampler, tried


def test_the_related_parent_ranks_first(prepared):
    store, task = prepared
    aunt, far = rank_parents(task, store)
    assert (aunt.name, far.overlap) == ("aunt", 0)
    assert aunt.overlap > 0.5


@pytest.mark.parametrize("kind", ["tpe", "random", "grid", "gp", "qmc", "nsgaii"])
def test_no_recipe_runs_twice_and_a_finite_space_ends(task, kind):
    recipe = {
        "lineage": {"orderings": NAMES[:2]},
        "method": {"choice": ["scratch", "tm", "tsft"]},
        "freeze_depth": {"int": [0, 1]},
    }
    _, tried = run(task, recipe, kind, 99, lambda recipe: len(recipe.name))
    assert len({plan.goal for plan in tried}) == len(tried)
    assert sum(plan.recipe.parent_budget == 1 for plan in tried) == 1 + 4 + 4 * 2


def test_the_search_starts_from_the_ranking_and_the_papers_settings(task):
    recipe = {"method": "tsft", "lineage": {"orderings": NAMES[::-1]}, "temperature": {"float": [0.5, 3]}}
    (first,) = run(task, recipe, "tpe", 1, lambda recipe: 0)[1]
    assert (first.recipe.name, first.recipe.temperature) == ("p0 · tsft", 2)


def test_a_second_trial_does_not_wait_for_the_first_ones_parent(task):
    sampler, _ = run(
        task, {"lineage": {"orderings": NAMES[:3]}, "replay": {"float": [0, 0.5]}}, "tpe", 0, None
    )
    assert {sampler.ask().plan.recipe.lineage[0][0].parent for _ in range(3)} == set(NAMES[:3])


def test_the_first_trial_is_the_largest_that_the_time_allows(task):
    recipe = {
        "lineage": ["p0"],
        "model": {"choice": ["tiny", "small"], "first": "tiny"},
        "parent_budget": {"choice": [0.1, 1, 2]},
        "replay": {"float": [0, 0.9], "first": 0.3},
    }

    def first(affordable):
        found = run(task, recipe, "tpe", 0, None)[0].ask(affordable).plan.recipe
        return found.model, found.parent_budget, found.replay

    assert first(inf) == ("tiny", 1, 0.3)
    assert first(1e20) == ("small", 2, 0.3)
    assert first(7e13) == ("tiny", 1, 0.3)
    assert first(1) == ("tiny", 0.1, 0.3)


def test_early_trials_keep_near_the_guesses_that_the_space_states(task):
    def share_at_the_guess(stated):
        recipe = {"lineage": {"orderings": NAMES[:4]}, "replay": {"float": [0, 0.9], **stated}}
        recipe["child_training.dropout"] = {"float": [0, 0.5]}
        later = [each for seed in range(4) for each in run(task, recipe, "tpe", 4, lambda _: 1, seed)[1][1:]]
        return sum(each.recipe.replay > 0.6 for each in later) / len(later)

    assert share_at_the_guess({"first": 0.9}) > 0.6 > share_at_the_guess({})


def test_translating_back_is_part_of_a_trials_cost(task):
    def cost(beam):
        settings = {"lineage": ["p0"], "back_translation": True, "back_translation_beam": beam}
        return sum(map(flops, graph([Plan.of(task, settings).model])))

    assert cost(5) > cost(1)


def test_a_pretrained_start_is_searched_beside_the_rounds():
    lineages = {"orderings": ["a", "b"], "starts": ["big"], "max_rounds": 1}
    for joint in (False, True):
        space = Space.parse({"lineage": lineages | {"joint": joint}})
        found = [space.settings_at(point) for point in space.points()]
        names = {space.recipe(settings).name.removesuffix(" · tm") for settings in found}
        assert names == {"a", "b", "big", "big>a", "big>b"} | ({"a+b", "big>a+b"} if joint else set())
        assert all(space.settings_at(space.locate(settings)) == settings for settings in found)


def test_it_learns_which_parent_is_good_last_and_which_is_useless(task):
    noise = random.Random(0)

    def score(recipe):
        names = [members[0].parent for members in recipe.lineage]
        return 30 + 4 * (names[-1] == "p2") - 4 * ("p0" in names) + noise.gauss(0, 0.3)

    _, tried = run(task, {"lineage": {"orderings": NAMES, "max_rounds": 3}}, "tpe", 30, score)
    late = [[members[0].parent for members in plan.recipe.lineage] for plan in tried[20:]]
    assert sum(names[-1] == "p2" for names in late) >= 8
    assert not any("p0" in names for names in late)


def test_importance_and_truthful_states(task):
    recipe = {
        "method": "tsft",
        "lineage": ["p0"],
        "temperature": {"float": [1, 3]},
        "distill_weight": {"float": [1, 8]},
    }
    sampler, _ = run(task, recipe, "random", 40, lambda recipe: recipe.temperature)
    assert list(sampler.importances()) == ["temperature", "distill_weight"]
    for state, score, told in (("pruned", 1.0, TrialState.PRUNED), ("failed", None, TrialState.FAIL)):
        sampler.tell(sampler.ask(), state, score)
        assert sampler.study.trials[-1].state == told


def test_pruning_waits_for_the_grace_period_and_for_enough_peers():
    peers = [[0, 5, 9], [0, 6, 9], [0, 7, 9], [0, 8, 9]]
    assert is_hopeless([0, 6], 0.9, peers)
    assert not is_hopeless([0, 7], 0.9, peers)
    assert not is_hopeless([7, 1], 0.9, peers)
    assert not is_hopeless([0, 6], 0.1, peers)
    assert not is_hopeless([0, 6], 1.0, peers)
    assert not is_hopeless([0, 1], 0.9, peers[:3])


def test_a_pruned_score_is_moved_by_how_far_complete_trials_end_from_their_curves():
    def record(state, score, *curve):
        blank = {"number": 0, "name": "", "settings": {}, "seed": 1, "key": "", "stages": [], "started": 0}
        return Record(
            state=state, valid={"chrf": score}, curve=[{"chrf": c} for c in curve], seconds=0, **blank
        )

    records = [record("complete", 30, 10, 33, 31), record("complete", 28, 29), record("pruned", 20, 20)]
    assert lead_over_curves(records, "chrf") == -2
    assert lead_over_curves(records, "bertscore") == lead_over_curves([], "chrf") == 0
