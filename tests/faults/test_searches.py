"""Searches that are long, or whose trials are pruned with their workers."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import lab
import psutil
import pytest
import ray
import toy

from forebear.cluster.session import ray_session
from forebear.search import Observer, clean, search, train
from forebear.search import trials as trials_module

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with ray_session():
        yield


def test_a_pruned_trial_frees_its_workers_and_the_next_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(trials_module, "is_hopeless", lambda scores, progress, peers: 0 < progress < 0.001)
    child = {"max_steps": {"choice": [10**6, 6]}, "workers": 2, "checkpoint_seconds": 0.001}
    settings = {"seeds": 0, "baselines": [], "sampler": "grid", "concurrency": 1}
    study = toy.write_study(tmp_path, recipe={"child_training": child}, search=settings)
    result = search(study, tmp_path / "out")
    assert [trial["state"] for trial in result["trials"]] == ["pruned", "complete"]
    lab.until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30)
    assert not list(tmp_path.glob("out/store/checkpoints/*"))


def test_a_launch_that_dies_while_its_workers_start_is_made_again(tmp_path):
    def kill_the_controller_once_it_has_reserved():
        groups = ray.util.placement_group_table
        lab.until(lambda: any(g["state"] == "CREATED" and len(g["bundles"]) == 2 for g in groups().values()))
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "TrainController" in " ".join(process.cmdline()):
                    process.kill()
                    return True
        return False

    study = toy.write_study(tmp_path, parent_training={"max_steps": 4, "workers": 2})
    with ThreadPoolExecutor(1) as pool:
        killed = pool.submit(kill_the_controller_once_it_has_reserved)
        assert train(study, tmp_path / "out")["stages"]["trained"] == 2
    assert killed.result()
    lab.until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30)


def test_memory_time_and_disk_stay_flat_over_500_trials(tmp_path):
    seen, driver, store = [], psutil.Process(), tmp_path / "out" / "store"

    class Meter(Observer):
        def trial(self, record):
            models = len(list(store.glob("*/weights.safetensors"))) if record.number % 25 == 0 else 0
            seen.append((time.monotonic(), time.process_time(), driver.memory_info().rss / 1e6, models))

    study = toy.write_study(
        tmp_path,
        recipe={
            "method": "tsft",
            "lineage": {"choice": [["aunt"], ["far"]]},
            "temperature": {"float": [0.5, 3]},
        },
        child_training={"max_steps": 1, "batch_tokens": 32, "select_by": "loss"},
        decoding={"beam": 1},
        search={"trials": 500, "seeds": 0, "baselines": []},
        tracking="mlflow",
    )
    for path in tmp_path.glob("kid/valid.*"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:2]))
    result = search(study, tmp_path / "out", observer=Meter())
    assert len(result["trials"]) == 500

    def each_trial(column, first):
        return (seen[first + 49][column] - seen[first][column]) / 49

    for first in range(50, 500, 100):
        figures = each_trial(0, first), each_trial(1, first), seen[first + 49][2]
        print(
            "trials {} to {}: {:.2f} s each, {:.2f} s of the driver's CPU, {:.0f} MB".format(
                first, first + 50, *figures
            )
        )
    assert seen[-1][2] < 1.25 * seen[50][2]
    # The driver's own processor time, which other load on the machine hardly changes.
    assert each_trial(1, 450) < 1.5 * each_trial(1, 50)
    # A parent, a reverse parent and a step 1 for two lineages at two budgets; finalists; running trials.
    assert max(models for *_, models in seen) <= 2 * 2 * 3 + 3 + 2 * psutil.cpu_count()

    assert clean(tmp_path / "out").freed_bytes > 0
    again = search(study, tmp_path / "out")
    assert (again["best"], again["stages"]["trained"]) == (result["best"], 0)
