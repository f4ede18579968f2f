"""The commands as a user types them, around one search."""

import json
import os
import re
import subprocess
import sys
import threading
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import toy

from forebear.cli.demo import write_demo_study
from forebear.search import load_study
from forebear.tracking.database import PRIVATE, database_uri, open_client

BIN = Path(sys.executable).parent
RECIPE = {
    "method": "tsft",
    "lineage": {"orderings": ["aunt", "far"], "max_rounds": 2},
    "freeze_depth": {"int": [0, 2]},
    "distill_weight": {"float": [0.5, 8], "log": True},
    "temperature": {"float": [0.5, 3]},
    "ewc_strength": {"choice": [0, 1]},
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """An environment whose web requests all end at a proxy of ours, and the list of those that came."""
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.requestline)

    # MLflow turns its telemetry off by itself under pytest and in CI, which would hide a fault of ours.
    hidden = {*PRIVATE, "CI", "PYTEST_CURRENT_TEST", "GITHUB_ACTIONS"}
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in hidden and not name.startswith("RAY_")
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        proxies = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1,localhost"}
        yield environment | proxies | {"HOME": str(tmp_path_factory.mktemp("home"))}, asked
        server.shutdown()


def listeners(process):
    found = set()
    try:
        for child in psutil.Process(process.pid).children(recursive=True):
            found |= {each.laddr.ip for each in child.net_connections() if each.status == psutil.CONN_LISTEN}
    except psutil.Error:
        pass
    return {ip_address(ip.removeprefix("::ffff:")) for ip in found}


@pytest.fixture(scope="module")
def searched(tmp_path_factory, guarded):
    folder = tmp_path_factory.mktemp("cli") / "my study 100%"
    search = {"trials": 3, "finalists": 2, "seeds": 1}
    child = {"max_steps": 30, "batch_tokens": 128, "valid_every": 15}
    toy.write_study(folder, recipe=RECIPE, search=search, child_training=child, tracking="mlflow")
    (folder / "model.py").write_text("raise SystemExit('the wrong module')")
    command = [BIN / "forebear", "search", "study.yaml", "--out", "out"]
    with (folder / "log").open("w") as log, (folder / "shown").open("w") as shown:
        process, addresses = (
            subprocess.Popen(command, cwd=folder, env=guarded[0], stdout=shown, stderr=log),
            set(),
        )
        while process.poll() is None:
            addresses |= listeners(process)
            threading.Event().wait(1)
    assert process.returncode == 0, (folder / "log").read_text()
    out = folder / "out"
    return SimpleNamespace(
        folder=folder, out=out, addresses=addresses, result=json.loads((out / "result.json").read_text())
    )


def test_the_result_has_its_documented_shape(searched):
    result = searched.result
    assert (result["format"], result["best"]["model"]) == (1, "best")
    assert set(result["baselines"]) == {"scratch", "parent", "single_parent", "tsft", "copy"}
    assert set(result["baselines"]["copy"]) >= {"valid", "test", "p_value"}
    assert [trial["state"] for trial in result["trials"]] == ["complete"] * 3
    contenders = [row for row in (*result["recipes"], *result["baselines"].values()) if "seeds" in row]
    assert all(row["seeds"] == [2] for row in contenders)
    assert result["best"]["valid_mean"] == max(row["valid_mean"] for row in contenders)


def test_the_log_is_only_our_own_lines(searched):
    for line in (searched.folder / "log").read_text().splitlines():
        assert re.match(r"Trial \d|  trained |  .*: \d+%", line), line
    shown = (searched.folder / "shown").read_text().split()
    assert (shown[0], shown[-3:]) == ("source", ["forebear", "ui", "out"])


def test_nothing_listens_beyond_loopback_or_calls_out(searched, guarded):
    environment, asked = guarded
    assert searched.addresses and all(address.is_loopback for address in searched.addresses)
    assert asked == []
    assert not list(Path(environment["HOME"]).glob("*ray*"))


@pytest.mark.parametrize("split", ["valid", "test"])
def test_sacrebleu_gives_the_reported_scores_for_what_translate_prints(searched, split):
    data = searched.folder / "kid"
    output = toy.forebear("translate", searched.out / "best", text=(data / f"{split}.kid").read_text()).stdout
    command = [BIN / "sacrebleu", data / f"{split}.en", "-m", "bleu", "chrf", "-b", "-w", "6"]
    scores = json.loads(subprocess.check_output(command, input=output, text=True))
    assert scores == pytest.approx(
        [searched.result["best"][split][name] for name in ("bleu", "chrf")], abs=1e-5
    )
    assert scores[1] > 0


def test_mlflow_has_one_finished_run_for_the_study_each_trial_and_each_stage(searched, guarded):
    again = toy.forebear("search", "study.yaml", "--out", "out", cwd=searched.folder, env=guarded[0])
    assert again.returncode == 0, again.stderr
    assert json.loads((searched.out / "result.json").read_text())["stages"]["trained"] == 0
    client = open_client(database_uri(searched.out))
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    assert {run.info.status for run in runs} == {"FINISHED"}
    kinds = Counter(run.data.tags.get("stage", run.data.tags["kind"]) for run in runs)
    assert (kinds["study"], kinds["trial"], kinds["training"]) == (1, 3, searched.result["stages"]["trained"])
    trial = next(run for run in runs if run.data.tags.get("trial") == "0")
    recorded = searched.result["trials"][0]
    assert float(trial.data.params["temperature"]) == recorded["settings"]["temperature"]
    assert trial.data.metrics["valid_chrf"] == recorded["valid"]["chrf"]
    assert [point.step for point in client.get_metric_history(trial.info.run_id, "curve/chrf")] == [0, 15, 30]


def test_ui_serves_the_trials_on_loopback_and_stops_cleanly(searched, guarded):
    environment, asked = guarded
    with subprocess.Popen(
        [BIN / "forebear", "ui", searched.out], env=environment, stdout=subprocess.PIPE, text=True
    ) as ui:
        try:
            root, experiment = re.match(r"(.*)#/experiments/(\d+)/runs", ui.stdout.readline()).groups()
            query = json.dumps({"experiment_ids": [experiment]}).encode()
            request = urllib.request.Request(
                f"{root}api/2.0/mlflow/runs/search", query, {"Content-Type": "application/json"}
            )
            assert len(json.load(urllib.request.urlopen(request))["runs"]) == 1 + 3
            assert listeners(ui) == {ip_address("127.0.0.1")}
            servers = psutil.Process(ui.pid).children(recursive=True)
        finally:
            ui.terminate()
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(servers, timeout=5)[1])
    assert asked == []


def test_translate_gives_a_line_for_a_line_under_any_locale(learnt):
    best, word = learnt[0] / "out" / "best", toy.lexicon("kid")[0]
    text = f"\ufeff{word} {word}\r\n\n   \nжж\u2028a\x85b\n{word} {word}"
    lines = toy.forebear("translate", best, text=text, env=os.environ | {"LC_ALL": "C"}).stdout.split("\n")
    assert [bool(line) for line in lines] == [True, False, False, True, True, False]
    assert lines[0] == lines[4]
    assert toy.forebear("translate", best).stdout == ""


def test_translate_answers_each_line_as_it_comes(learnt):
    command = [BIN / "forebear", "translate", learnt[0] / "out" / "best"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as process:
        process.stdin.write(" ".join(toy.lexicon("kid")[:4]) + "\n")
        assert toy.lexicon("en")[1] in process.stdout.readline()


def test_check_shows_cleaning_ranking_transliteration_and_the_plan(tmp_path):
    shown = toy.forebear("check", toy.write_study(tmp_path, recipe=RECIPE)).stdout
    assert re.search(r"1 +aunt .*\n +2 +far +\d+ +0\.0% +[1-9]?\d\.\d%", shown)
    assert all(part in shown for part in ("if transliterated", "reverse parent aunt", "step 2", "dropped"))
    assert {path.name for path in tmp_path.iterdir()} == {"study.yaml", "kid", "aunt", "far"}


def test_check_plans_the_first_trial_that_the_time_allows(tmp_path):
    recipe = {"lineage": ["aunt"], "parent_budget": {"choice": [1, 10**6], "first": 10**6}}
    study = toy.write_study(tmp_path, recipe=recipe)
    unlimited, hurried = (
        toy.forebear("check", study, *limit).stdout for limit in ([], ["--set", "search.time=1m"])
    )
    assert re.search(r"parent aunt +2,560,000,000 ", unlimited)
    assert re.search(r"parent aunt +2,560 ", hurried)


def test_score_compares_systems(tmp_path):
    toy.write_study(tmp_path)
    right, wrong = tmp_path / "kid/test.en", tmp_path / "kid/valid.en"
    first, second = json.loads(toy.forebear("score", right, wrong, "--ref", right, "--json").stdout)
    assert first["bleu"]["score"] == pytest.approx(100)
    assert second["chrf"]["p_value"] < 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.yaml"], "absent.yaml"),
        (["check", "study.yaml", "--set", "data.train=kid/trian"], "data.train: Found no"),
        (["check", "study.yaml", "--set", "search.trial=2"], "`trials`"),
        (
            ["train", "study.yaml", "--out", "o", "--set", "recipe.ewc_strength={choice: [0, 1]}"],
            "use `search`",
        ),
        (["score", "kid/train.en", "--ref", "kid/test.en"], "60 lines"),
        (["ui", "kid"], "mlflow.db"),
        (["report", "kid"], "result.json"),
        (["translate", "kid"], "no model"),
    ],
)
def test_bad_input_exits_2_with_one_message(tmp_path, arguments, message):
    toy.write_study(tmp_path)
    done = toy.forebear(*arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert message in done.stderr


def test_the_demo_has_a_500_pair_child_and_real_parents(tmp_path):
    study = load_study(write_demo_study(tmp_path))
    assert len(Path(f"{study.file.data.train[0]}.gl").read_text().splitlines()) == 500
    for name, parent in study.file.parents.items():
        assert len(Path(f"{parent.train[0]}.{name}").read_text().splitlines()) > 1500
