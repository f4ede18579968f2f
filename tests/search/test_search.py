"""Searches from Python, on one private Ray cluster."""

import errno
import os
import signal
from contextlib import suppress

import lab
import psutil
import pytest
import ray
import toy
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from forebear.cluster.session import ray_session
from forebear.search import InputError, Observer, clean, load_study, search, tunable
from forebear.search import trials as trials_module
from forebear.stages import records
from forebear.stages.events import StageError
from forebear.tracking.database import database_uri, open_client

QUICK = {"seeds": 0, "baselines": [], "finalists": 1}
SWEEP = {"method": "tsft", "lineage": ["aunt"], "distill_weight": {"float": [1, 8]}}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with ray_session():
        yield


def test_resuming_extending_and_changing_the_study(tmp_path):
    study = toy.write_study(tmp_path, recipe=SWEEP, search=QUICK, tracking="mlflow")

    def in_mlflow():
        client = open_client(database_uri(tmp_path / "out"))
        table = client.get_experiment_by_name("kid-en").experiment_id
        return {run.data.tags["trial"] for run in client.search_runs([table], "tags.kind = 'trial'")}

    def run(*overrides):
        result = search(load_study(study, overrides), tmp_path / "out")
        return result["stages"]["trained"], [trial["number"] for trial in result["trials"]]

    assert run("search.trials=2") == (3 + 2, [0, 1])
    assert run("search.trials=2") == (0, [0, 1])
    assert run("search.trials=3") == (1, [0, 1, 2])
    assert run("search.trials=3", "recipe.distill_weight={float: [0.5, 9]}") == (0, [0, 1, 2])
    assert run("search.trials=1", "child_training.step2.max_steps=4") == (1, [3])
    assert in_mlflow() == {"3"}
    assert run("search.trials=3") == (0, [0, 1, 2])
    assert in_mlflow() == {"0", "1", "2"}


def test_only_the_best_children_keep_their_weights_and_cleaning_breaks_no_result(tmp_path):
    recipe = SWEEP | {"freeze_depth": {"int": [0, 2]}}
    settings = QUICK | {"trials": 8, "sampler": "random"}
    study = toy.write_study(tmp_path, recipe=recipe, search=settings, resources={"spare_gigabytes": 0})
    out = tmp_path / "out"
    result = search(study, out)
    trained = {key: manifest["facts"]["role"] for key, manifest in lab.manifests(out / "store").items()}
    kept = [trained[path.parent.name] for path in out.glob("store/*/weights.safetensors")]
    assert list(trained.values()).count("step2") == 8
    assert sorted(kept) == ["parent", "reverse", "step1", "step2"]
    assert clean(out).freed_bytes > 0 == clean(out).freed_bytes
    again = search(study, out)
    assert (again["best"], again["trials"], again["stages"]["trained"]) == (
        result["best"],
        result["trials"],
        0,
    )


@pytest.mark.slow
def test_an_input_that_is_damaged_after_planning_is_rebuilt(tmp_path):
    trained = []

    class Rot(Observer):
        def stage(self, event):
            if (event.kind, event.state) == ("training", "finished"):
                trained.append(event.label)

        def trial(self, record):
            if record.number == 0:
                (tmp_path / "out" / "store" / record.stages[0] / "weights.safetensors").write_text("rot")

    recipe = {"lineage": ["aunt"], "child_training": {"learning_rate": {"float": [1e-4, 1e-3]}}}
    study = toy.write_study(tmp_path, recipe=recipe, search=QUICK | {"trials": 3})
    result = search(study, tmp_path / "out", observer=Rot())
    assert [trial["state"] for trial in result["trials"]] == ["complete"] * 3
    assert trained.count("parent aunt") == 2


def test_the_average_of_the_best_trials_competes_and_trains_nothing_more(tmp_path):
    study = toy.write_study(tmp_path, recipe=SWEEP, search=QUICK | {"trials": 2, "finalists": 2})
    result = search(study, tmp_path / "out")
    first, second, average = result["recipes"]
    assert average["name"].startswith("the average of trials")
    assert average["settings"]["distill_weight"] == first["settings"]["distill_weight"]
    assert average["settings"]["average_with"][0]["distill_weight"] == second["settings"]["distill_weight"]
    assert [point["step"] for point in average["curve"]] == [0]


def test_ddp_stages_run_during_a_search(tmp_path):
    recipe = SWEEP | {"ewc_strength": 1, "child_training": {"step1": {"workers": 2}}}
    result = search(toy.write_study(tmp_path, recipe=recipe, search=QUICK | {"trials": 2}), tmp_path / "out")
    assert [trial["state"] for trial in result["trials"]] == ["complete"] * 2
    manifests = [path.read_text() for path in (tmp_path / "out" / "store").glob("*/manifest.json")]
    assert ['"role": "step1"' in text for text in manifests if '"workers": 2' in text] == [True]
    groups = ray.util.placement_group_table().values()
    assert not any(group["state"] != "REMOVED" and "CPU" in group["bundles"][0] for group in groups)


def test_more_workers_than_the_cluster_has_fail_at_once(tmp_path):
    with pytest.raises(InputError, match="workers: 9999"):
        search(toy.write_study(tmp_path, parent_training={"workers": 9999}), tmp_path / "out")


def test_failed_and_pruned_trials_are_recorded_and_cannot_win(tmp_path, monkeypatch):
    monkeypatch.setattr(trials_module, "is_hopeless", lambda scores, progress, peers: 0 < progress < 0.001)
    child = {"learning_rate": {"choice": [1e-3, 1e30]}, "max_steps": {"choice": [6, 10**6]}}
    study = toy.write_study(tmp_path, recipe={"child_training": child}, search=QUICK | {"sampler": "grid"})
    result = search(study, tmp_path / "out")
    assert sorted(trial["state"] for trial in result["trials"]) == ["complete", "failed", "failed", "pruned"]
    assert result["best"]["settings"]["child_training.max_steps"] == 6
    assert any("used up" in note for note in result["notes"])


def test_a_fault_that_is_not_the_recipes_stops_the_study(tmp_path):
    class Saboteur(Observer):
        def stage(self, event):
            if event.kind == "training" and event.state == "running":
                for path in (tmp_path / "out" / "store").glob("*/lines.txt"):
                    path.unlink(missing_ok=True)

    with pytest.raises(StageError, match="FileNotFoundError"):
        search(toy.write_study(tmp_path, recipe=SWEEP), tmp_path / "out", observer=Saboteur())
    assert not (tmp_path / "out" / "trials").exists()


@pytest.mark.slow
def test_a_record_that_cannot_be_written_stops_the_study_with_the_reason(tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(records, "write_json", no_room)
    with pytest.raises(OSError, match="No space left"):
        search(toy.write_study(tmp_path, recipe=SWEEP), tmp_path / "out")


def test_ctrl_c_leaves_the_best_model_so_far(tmp_path):
    class Impatient(Observer):
        def trial(self, record):
            if record.number == 0:
                os.kill(os.getpid(), signal.SIGINT)

    study = toy.write_study(tmp_path, recipe=SWEEP, search={"time": "1h"})
    result = search(study, tmp_path / "out", observer=Impatient())
    assert result["interrupted"]
    assert list(result["baselines"]) == ["copy"]
    assert (tmp_path / "out" / "best" / "model.json").exists()


def test_the_time_limit_cuts_a_stage_short(tmp_path):
    study = toy.write_study(tmp_path, parent_training={"max_steps": 10**7}, search={"time": "6s"})
    with pytest.raises(StageError, match="No trial has finished"):
        search(study, tmp_path / "out")


def test_a_users_own_tuner(tmp_path):
    with tunable(toy.write_study(tmp_path, recipe=SWEEP), tmp_path / "out") as ours:
        scheduler = ASHAScheduler(time_attr="step", max_t=100, grace_period=50)
        config = tune.TuneConfig(
            metric="chrf", mode="max", num_samples=2, scheduler=scheduler, reuse_actors=True
        )
        run = tune.RunConfig(storage_path=str(tmp_path / "tune"), verbose=0)
        results = tune.Tuner(ours.trainable, param_space=ours.space, tune_config=config, run_config=run).fit()
        best = results.get_best_result()
        assert not results.errors
        assert best.metrics["model"].endswith(ours.plan(best.config).model.key)


def test_a_stage_whose_worker_dies_is_done_again(tmp_path):
    killed = []

    class Killer(Observer):
        def stage(self, event):
            if event.label == "parent aunt" and event.progress and not killed:
                for process in psutil.Process().children(recursive=True):
                    with suppress(psutil.Error):
                        if "WarmWorker.run" in " ".join(process.cmdline()):
                            killed.append(process.kill())

    study = toy.write_study(tmp_path, parent_training={"max_steps": 200, "batch_tokens": 256}, search=QUICK)
    result = search(study, tmp_path / "out", observer=Killer())
    assert killed
    assert [trial["state"] for trial in result["trials"]] == ["complete"]
