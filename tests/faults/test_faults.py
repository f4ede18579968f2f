"""Kills, full disks and outages, around the commands on one machine."""

import json
import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import lab
import psutil
import pytest
import toy
from mlflow.entities import ViewType

from forebear.search import Observer, train
from forebear.tracking.database import database_uri, open_client

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
SWEEP = {"method": "tsft", "lineage": {"choice": [["aunt"], ["far"]]}, "distill_weight": {"float": [1, 8]}}


def all_runs(uri):
    client = open_client(uri)
    return client.search_runs([each.experiment_id for each in client.search_experiments()], "", ViewType.ALL)


def alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def test_after_ten_kills_and_a_ctrl_c_the_same_command_finishes_exactly(tmp_path):
    search = {"trials": 16, "finalists": 2, "seeds": 1, "baselines": ["scratch"]}
    child = {"max_steps": 60, "batch_tokens": 128, "valid_every": 30}
    study = toy.write_study(tmp_path, recipe=SWEEP, child_training=child, search=search, tracking="mlflow")
    out, log, seed = tmp_path / "out", tmp_path / "log", random.randrange(10**6)
    command, draw, first_seen = [lab.BIN / "forebear", "search", study, "--out", out], random.Random(seed), {}
    print("seed of the moments:", seed)

    def check_no_stage_was_trained_again():
        for key, manifest in lab.manifests(out / "store").items():
            assert first_seen.setdefault(key, manifest) == manifest, manifest["label"]

    for number, ending in enumerate([signal.SIGKILL] * 5 + [signal.SIGINT] + [signal.SIGKILL] * 5):
        with lab.running(command, log) as driver:
            # Two moments fall in the start, and the others in the work, however fast the machine is.
            if number >= 2:
                lab.until(
                    lambda: lab.manifests(out / "store").keys() - first_seen.keys() or driver.poll() == 0
                )
            time.sleep(draw.uniform(0, 1 if number >= 2 else 8))
            assert driver.poll() is None, log.read_text()
            family = psutil.Process(driver.pid).children(recursive=True)
            folders = set()
            for each in family:
                with suppress(psutil.Error):
                    folders |= set(re.findall(r"/tmp/fb\w{8}", " ".join(each.cmdline())))
            # The terminal sends Ctrl-C to the whole group.
            (os.killpg if ending == signal.SIGINT else os.kill)(driver.pid, ending)
            assert driver.wait() in ((1, 130) if ending == signal.SIGINT else (-ending,))
            with suppress(AssertionError):
                lab.until(lambda: not any(map(alive, family)), 30)  # noqa: B023
            assert not [each.cmdline() for each in family if alive(each)]
            assert not [folder for folder in folders if Path(folder).exists()]
        check_no_stage_was_trained_again()

    with lab.running(command, log) as driver:
        assert driver.wait() == 0, log.read_text()
    check_no_stage_was_trained_again()
    assert "Traceback" not in log.read_text()
    trials = json.loads((out / "result.json").read_text())["trials"]
    assert [trial["number"] for trial in trials] == list(range(16))
    assert (
        len({json.dumps(trial["settings"]) for trial in trials}) == len(list(out.glob("trials/*.json"))) == 16
    )
    runs = all_runs(database_uri(out))
    assert "RUNNING" not in {run.info.status for run in runs}
    assert set(Counter(run.data.tags["forebear.identity"] for run in runs).values()) == {1}
    assert Counter(run.data.tags.get("kind") for run in runs)["trial"] == 16


@pytest.mark.parametrize("command", ["train", "search"])
def test_a_full_disk_stops_the_study_and_loses_nothing(tmp_path, command):
    study = toy.write_study(tmp_path, recipe={"method": "tsft", "lineage": ["aunt"]})
    whole = train(study, tmp_path / "whole")
    needed = sum(path.stat().st_size for path in (tmp_path / "whole").rglob("*"))
    disk = tmp_path / "disk"
    disk.mkdir()
    lab.sh("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", disk)
    try:
        # Room runs out while cleaning, in the middle of the stages, and near the end.
        for share in (0.05, 0.3, 0.5, 0.7, 0.9) if command == "train" else (0.5,):
            lab.sh("mount", "-o", f"remount,size={int(share * needed)}", disk)
            done = toy.forebear(command, study, "--out", disk / "out")
            assert done.returncode == 1, done.stderr
            assert "No space left" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr
        before = lab.manifests(disk / "out/store")
        lab.sh("mount", "-o", f"remount,size={4 * needed}", disk)
        result = train(study, disk / "out")
        assert before and result["stages"]["trained"] == whole["stages"]["trained"] - len(before)
        assert command == "search" or result["best"] == whole["best"]
    finally:
        lab.sh("umount", "--lazy", disk)


def test_a_kill_during_a_write_publishes_nothing(tmp_path):
    study = toy.write_study(tmp_path)
    program = """if True:
        import os, sys
        from forebear.model import saved
        from forebear.search import train

        def write_half_and_die(weights, path, whole=saved.save_weights):
            whole(weights, path)
            os.truncate(path, path.stat().st_size // 2)
            os.kill(os.getpid(), 9)

        saved.save_weights = write_half_and_die
        train(*sys.argv[1:])"""
    assert subprocess.run([lab.BIN / "python", "-c", program, study, tmp_path / "out"]).returncode == -9
    assert list(tmp_path.glob("out/store/drafts/*/weights.safetensors"))
    assert train(study, tmp_path / "out")["best"] == train(study, tmp_path / "whole")["best"]
    assert toy.forebear("clean", tmp_path / "out").returncode == 0
    assert not list(tmp_path.glob("out/store/drafts/*"))


def test_records_reach_an_mlflow_server_that_was_down(tmp_path, monkeypatch):
    """It dies during the parent. The first child is trained without it, and the second waits for it."""
    server = lab.mlflow_server(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := server.__enter__())
    second_server, finished = lab.mlflow_server(tmp_path), []

    class Outage(Observer):
        def stage(self, event):
            if (event.kind, event.state) == ("training", "finished"):
                finished.append(event.label)
                if len(finished) == 1:
                    lab.until(lambda: all_runs(uri))
                    server.__exit__(None, None, None)

        def trial(self, record):
            if record.number == 1:
                assert not lab.listening(5000)
                second_server.__enter__()

    compare = {"plain": {}, "anchored": {"ewc_strength": 1}}
    study = toy.write_study(tmp_path, recipe=None, compare=compare, tracking="mlflow")
    result = train(study, tmp_path / "out", observer=Outage())
    runs = all_runs(uri)
    second_server.__exit__(None, None, None)
    assert any("Training goes on" in note for note in result["notes"])
    assert Counter(run.data.tags.get("stage", run.data.tags["kind"]) for run in runs) == {
        "training": 3,
        "fisher": 1,
        "trial": 2,
        "study": 1,
    }
    assert {run.info.status for run in runs} == {"FINISHED"}


def test_a_study_outlasts_an_mlflow_server_that_stays_down(tmp_path):
    study = toy.write_study(tmp_path, tracking="mlflow")
    uri = f"http://{lab.SERVERS}:5000"
    environment = os.environ | {"MLFLOW_TRACKING_URI": uri.replace("//", "//user:mlflow-password@")}
    done = toy.forebear("train", study, "--out", tmp_path / "out", env=environment)
    assert done.returncode == 0 and "MLflow didn't take 4 runs" in done.stderr
    assert "mlflow-password" not in done.stderr + (tmp_path / "out/result.json").read_text()
    with lab.mlflow_server(tmp_path):
        again = toy.forebear("train", study, "--out", tmp_path / "out", env=environment)
        assert again.returncode == 0 and "mlflow-password" not in again.stdout + again.stderr
        assert [run.info.status for run in all_runs(uri)] == ["FINISHED"] * 4


def test_ranks_agree_with_no_batch_one_validation_sentence_and_a_loss_that_is_not_finite(tmp_path):
    """A batch of 8 tokens is one row, so the second rank never has any."""
    child = {"max_steps": 6, "batch_tokens": 8, "valid_every": 3, "workers": 2}
    compare = {"wild": {"child_training": {"learning_rate": 1e30}}, "calm": {}}
    study = toy.write_study(tmp_path, recipe=None, compare=compare, child_training=child)
    for path in tmp_path.glob("kid/valid.*"):
        path.write_text(path.read_text().splitlines(keepends=True)[0])
    done = toy.forebear("train", study, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    wild, calm = json.loads((tmp_path / "out/result.json").read_text())["trials"]
    assert (wild["state"], calm["state"]) == ("failed", "complete")
    assert "finite" in wild["reason"]


def test_a_second_driver_on_one_out_is_refused_and_two_on_one_store_both_finish(tmp_path):
    study = toy.write_study(tmp_path, parent_training={"max_steps": 600, "batch_tokens": 256})

    def driver(out):
        command = [
            lab.BIN / "forebear",
            "train",
            study,
            "--out",
            tmp_path / out,
            "--store",
            tmp_path / "store",
        ]
        return lab.running(command, tmp_path / "log")

    with driver("one") as one, driver("two") as two:
        lab.until(lambda: len(list(tmp_path.glob("store/studies/*.json"))) == 2)
        for process in (one, two):
            process.send_signal(signal.SIGSTOP)
        for arguments in (["train", study, "--out", tmp_path / "one"], ["clean", tmp_path / "store"]):
            refused = toy.forebear(*arguments)
            assert refused.returncode == 2 and "Another study is running" in refused.stderr
        for process in (one, two):
            process.send_signal(signal.SIGCONT)
        assert (one.wait(), two.wait()) == (0, 0), (tmp_path / "log").read_text()
    assert len({(tmp_path / out / "best/weights.safetensors").read_bytes() for out in ("one", "two")}) == 1
    assert len(lab.manifests(tmp_path / "store")) == 2
