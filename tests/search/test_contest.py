import toy

from forebear.search import Observer, load_study
from forebear.search.contest import baselines
from forebear.search.workspace import open_workspace


def test_baselines_train_as_long_as_the_trials_when_the_recipe_overrides_the_file(tmp_path):
    study = load_study(toy.write_study(tmp_path, recipe={"child_training": {"max_steps": 50}}))
    assert study.training["child_training.max_steps"] != 50
    with open_workspace(study, tmp_path / "out", None, Observer()) as workspace:
        steps = {
            each.name: each.runs[0].model.schedule.max_steps for each in baselines(workspace, study.space)
        }
    assert steps == {"scratch": 50, "parent": 0, "single_parent": 50, "tsft": 50}
