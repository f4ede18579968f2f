"""Keys over random recipes. test_keys.py changes one setting at a time."""

import json
import subprocess
import sys

import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

from forebear.stages.plans import Plan
from forebear.stages.stage import graph

SETTINGS = {
    "method": st.sampled_from(["scratch", "tl", "tm", "consist", "tsft"]),
    "lineage": st.lists(st.sampled_from(["aunt", "far"]), min_size=1, max_size=3),
    "freeze_depth": st.integers(0, 2),
    "distill_weight": st.integers(1, 8),
    "temperature": st.floats(0.5, 3),
    "ewc_strength": st.sampled_from([0, 0.1, 1]),
    "vocabulary": st.sampled_from(["own", "keep", "parent_like"]),
    "child_training.max_steps": st.integers(1, 50),
}
RECIPES = st.fixed_dictionaries(SETTINGS)
SEEDED = settings(derandomize=True, max_examples=60, deadline=None, database=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@pytest.fixture(scope="module")
def task(folder):
    return toy.prepared(folder)[2].task


@SEEDED
@given(recipe=RECIPES, workers=st.integers(1, 8))
def test_keys_ignore_order_spelling_and_workers(task, recipe, workers):
    rewritten = dict(reversed(recipe.items())) | {
        "distill_weight": float(recipe["distill_weight"]),
        "child_training.workers": workers,
    }
    assert Plan.of(task, rewritten).goal.key == Plan.of(task, recipe).goal.key


@SEEDED
@given(recipe=RECIPES, other=RECIPES, name=st.sampled_from(sorted(SETTINGS)))
def test_a_key_changes_exactly_when_a_setting_in_use_does(task, recipe, other, name):
    before, after = Plan.of(task, recipe), Plan.of(task, recipe | {name: other[name]})
    matters = recipe[name] != other[name] and (before.recipe.uses(name) or after.recipe.uses(name))
    assert (before.goal != after.goal) == bool(matters)


@SEEDED
@given(recipe=RECIPES, other=RECIPES)
def test_the_child_s_settings_never_retrain_a_parent(task, recipe, other):
    def parents(settings):
        stages = graph([Plan.of(task, settings).goal])
        return {stage for stage in stages if getattr(stage, "role", "") in ("parent", "later_rounds")}

    first, second = recipe | {"method": "tm"}, other | {"method": "tsft", "lineage": recipe["lineage"]}
    assert parents(first) and parents(first) <= parents(second)


def test_another_process_computes_the_same_key(folder, task):
    recipe = {"method": "tsft", "lineage": [["far", "aunt"], "aunt"], "ewc_strength": 1}
    script = (
        "import json, pathlib, sys\n"
        "from forebear.spaces.loading import load_study\n"
        "from forebear.stages import plans, prepare, store\n"
        "new, file = pathlib.Path('again'), load_study('study.yaml').file\n"
        "task = prepare.prepare(file, store.Store(new / 'store'), new, print, lambda _: None).task\n"
        "print(plans.Plan.of(task, json.loads(sys.argv[1])).goal.key)"
    )
    command = [sys.executable, "-c", script, json.dumps(recipe)]
    key = subprocess.check_output(command, cwd=folder, env={"PYTHONHASHSEED": "7"}, text=True)
    assert key.strip() == Plan.of(task, recipe).goal.key
