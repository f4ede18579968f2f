import shutil

import pytest
import toy

from forebear.spaces.presets import comparison_preset, recipe_preset
from forebear.spaces.recipe import Recipe
from forebear.stages.plans import Plan
from forebear.trainers.perform import perform
from forebear.trainers.workbench import Workbench

BASE = {"method": "tsft", "lineage": ["far", "aunt"], "ewc_strength": 1, "freeze_depth": 1}
STEP2 = {"step2"}
STEP1 = {"step1", "fisher", *STEP2}
LATER = {"later_rounds", *STEP1}
REVERSE = {"reverse", "translation", *STEP1}
EVERYTHING = {"parent", *LATER, *REVERSE}
CHANGES = [
    ({"distill_weight": 2}, STEP2),
    ({"distill_weight": 4}, set()),
    ({"temperature": 1}, STEP2),
    ({"ewc_strength": 10}, STEP2),
    ({"regulariser": "l2"}, STEP2),
    ({"replay": 0.5}, STEP2),
    ({"child_training.step2.learning_rate": 1e-5}, STEP2),
    ({"child_training.label_smoothing": 0}, STEP2),
    ({"freeze_depth": 2}, STEP1),
    ({"freeze_embeddings": True}, STEP1),
    ({"divergence": "kl"}, STEP1),
    ({"teacher_dropout": True}, STEP1),
    ({"vocabulary": "keep"}, STEP1),
    ({"new_rows": "composed"}, STEP1),
    ({"child_training.max_steps": 5}, STEP1),
    ({"child_training.batch_tokens": 64}, STEP1),
    ({"round_vocabulary": "keep"}, LATER),
    ({"parent_training.later_rounds.dropout": 0.4}, LATER),
    ({"parent_training.reverse.max_steps": 5}, REVERSE),
    ({"inherit": "all"}, STEP1),
    ({"round_replay": 0.3}, LATER),
    ({"teacher": ["aunt"]}, {"parent", *STEP1}),
    ({"self_consistency": 1}, STEP2),
    ({"subword_dropout": 0.1}, STEP2),
    ({"average_with": [BASE | {"temperature": 1}]}, {"average", *STEP2}),
    ({"back_translation_rounds": 2, "back_translation_beam": 1, "back_translation_mark": True}, set()),
    ({"reverse_lineage": ["far"], "reverse_replay": 0.5, "child_training.reverse.max_steps": 2}, set()),
    ({"tied_embeddings": True}, {"parent", *LATER}),
    ({"transliterate": True}, {"parent", *LATER}),
    ({"lineage": ["aunt"]}, {"parent", *STEP1}),
    ({"lineage": ["far", {"parent": "aunt", "max_pairs": 100}]}, LATER | REVERSE),
    ({"parent_training.dropout": 0.4}, EVERYTHING),
    ({"parent_budget": 0.5}, EVERYTHING),
    ({"model": "tiny"}, EVERYTHING),
    ({"child_budget": 2}, STEP1),
    ({"parent_training.workers": 2, "child_training.workers": 4}, set()),
    ({"consist_weight": 1, "oversampling": 0, "collapse_repeats": True}, set()),
    ({"language_models": "both", "language_model_depth": 1, "language_model_weight": 2}, set()),
    ({"encoder_strength": 2, "decoder_strength": 2}, set()),
    ({"back_translation_lines": 5, "back_translation_share": 0.1}, set()),
]


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return toy.prepared(tmp_path_factory.mktemp("keys"))[2].task


def new_stages(before, after):
    return {
        getattr(stage, "role", stage.kind) for stage in after.main_stages if stage not in before.main_stages
    }


@pytest.mark.parametrize(("change", "affected"), CHANGES, ids=[str(change) for change, _ in CHANGES])
def test_a_setting_changes_exactly_the_stages_that_it_affects(task, change, affected):
    assert new_stages(Plan.of(task, BASE), Plan.of(task, BASE | change)) == affected


def test_every_setting_is_covered():
    covered = {name.split(".")[0] for change, _ in CHANGES for name in change}
    assert set(Recipe.model_fields) - covered == {"method", "step2", "round_ewc_strength", "back_translation"}


def test_settings_that_add_or_drop_stages_leave_the_rest(task):
    base = Plan.of(task, BASE)
    assert new_stages(base, Plan.of(task, BASE | {"step2": False})) == set()
    assert new_stages(base, Plan.of(task, BASE | {"method": "consist", "ewc_strength": 0})) == {"child"}
    assert new_stages(base, Plan.of(task, BASE | {"round_ewc_strength": 1})) == LATER
    assert new_stages(base, Plan.of(task, BASE, child_seed=2)) == STEP1
    backwards = {"reverse", "child", "translation", *STEP2}
    assert new_stages(base, Plan.of(task, BASE | {"back_translation": True})) == backwards


@pytest.mark.parametrize("method", ["scratch", "tl", "tm", "consist", "tsft"])
def test_a_setting_said_not_to_apply_changes_no_key(task, method):
    base = {"method": method, "lineage": ["aunt"]}
    plan = Plan.of(task, base)
    for change in ({name: value} for changes, _ in CHANGES for name, value in changes.items()):
        if not any(map(plan.recipe.uses, change)):
            assert Plan.of(task, base | change).goal == plan.goal, change


def test_a_longer_lineage_starts_from_the_shorter(task):
    short, long = (Plan.of(task, {"lineage": lineage}) for lineage in (["far"], ["far", "aunt"]))
    assert short.model.start.models[0] in long.main_stages


def test_the_order_within_a_joint_round_is_immaterial(task):
    assert (
        Plan.of(task, {"lineage": [["far", "aunt"]]}).goal
        == Plan.of(task, {"lineage": [["aunt", "far"]]}).goal
    )


def test_keys_follow_the_data_and_not_its_path(tmp_path):
    def plan(folder):
        return Plan.of(toy.prepared(folder)[2].task, BASE)

    before = plan(tmp_path / "here")
    moved = shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert plan(moved).goal == before.goal
    toy.write_corpus(moved / "kid" / "valid", "kid", 29, "kid valid")
    assert new_stages(before, plan(moved)) == STEP1
    toy.write_corpus(moved / "far" / "train", "far", 500, "far train")
    assert new_stages(before, plan(moved)) == {"parent", *LATER}


def test_adding_a_parent_retrains_no_other(tmp_path):
    one = toy.prepared(tmp_path, parents={"aunt": {"train": "aunt/train", "valid": "aunt/valid"}})[2].task
    two = toy.prepared(tmp_path)[2].task
    assert Plan.of(one, {"lineage": ["aunt"]}).goal == Plan.of(two, {"lineage": ["aunt"]}).goal


PAPER_PARENTS = {
    name: {"train": "aunt/train", "source": "aunt"} for name in ("tr", "fi", "hu", "ar", "ur", "fa")
}
COMPARISONS = ["tsft_methods", "tsft_table", "tsft_ablations", "ewc_table"]
COMPARISONS += ["each_parent", "rounds", "transliteration"]
COMPARISONS += ["mrtl_family", "mrtl_domain", "mrtl_size", "mrtl_table"]
RECIPES = [
    "auto",
    "auto_guess",
    "tsft_paper",
    "tsft_grid",
    "mrtl_paper",
    "mrtl_grid",
    "ewc_paper",
    "ewc_grid",
]


@pytest.mark.parametrize("name", COMPARISONS + RECIPES)
def test_every_preset_plans(tmp_path, name):
    chosen = {"recipe": name} if name in RECIPES else {"recipe": None, "compare": name}
    study, _, data = toy.prepared(
        tmp_path, parents=PAPER_PARENTS, monolingual={"kid": "kid/train"}, model="base", **chosen
    )
    if study.space:
        method = recipe_preset(name, study.file, ())["method"]
        assert {Plan.of(data.task, settings).recipe.method for settings in study.space.extremes()} == {method}
    else:
        goals = {Plan.of(data.task, space.fixed).goal for space in study.compared.values()}
        rows = len(comparison_preset(name, list(PAPER_PARENTS), ()))
        # The toy parents are all one corpus, so only comparisons of methods must all differ.
        assert len(goals) == rows if name.startswith(("tsft", "ewc")) else 1 < len(goals) <= rows


def test_checkpoints_are_chosen_on_a_sample_of_a_large_validation_set_and_the_child_is_scored_on_all(
    tmp_path,
):
    toy.write_study(tmp_path)
    toy.write_corpus(tmp_path / "kid/valid", "kid", 3000, "many")
    _, store, prepared = toy.prepared(tmp_path)
    plan = Plan.of(prepared.task, {"lineage": ["aunt"]}, None)
    (sampled,), whole = plan.model.valid, prepared.task.child.valid
    assert 200 <= sampled.target.lines < 1000
    assert plan.goal.references == whole.target
    for side in (sampled.source, sampled.target):
        perform(side, Workbench(store))

    def pairs(of):
        return set(zip(store.lines(of.source), store.lines(of.target), strict=True))

    assert pairs(sampled) < pairs(whole)
