"""A finished study in MLflow, after its folder has been moved."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import toy

from forebear.model import Translator
from forebear.search import train
from forebear.tracking.database import open_client, ready_database
from forebear.tracking.ui import serving

LINES = ["007", "NA", "", " ".join(toy.lexicon("kid")[:3])]
HOSTILE = "<b>[x](y)</b>"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    compare = {f"share {share}": {"lineage": ["aunt"], "replay": share} for share in (0.1, 0.4, 0.7)}
    child = {"max_steps": 30, "batch_tokens": 128, "valid_every": 15}
    study = toy.write_study(
        folder, name=HOSTILE, recipe=None, compare=compare, child_training=child, tracking="mlflow"
    )
    for _ in range(2):
        assert not train(study, folder / "before")["notes"]
    return (folder / "before").rename(folder / "moved here")


@pytest.fixture(scope="module")
def client(out):
    return open_client(ready_database(out))


@pytest.fixture(scope="module")
def winner(client):
    (model,) = client.search_logged_models([client.get_experiment_by_name(HOSTILE).experiment_id])
    return model


def test_a_trial_has_what_it_takes_to_repeat_it_and_links_to_its_stages(client):
    number = client.get_experiment_by_name(HOSTILE).experiment_id
    first, second, _ = client.search_runs([number], "tags.kind = 'trial'", order_by=["tags.trial"])
    tags = first.data.tags
    assert {"data.kid", "data.aunt", "version.torch", "signature.chrf"} <= set(tags)
    assert json.loads(tags["resolved"])["schedule"]["dropout"] == 0.2
    assert first.data.metrics["compute_seconds"] > first.data.metrics["seconds"]
    assert second.data.metrics["compute_seconds"] == second.data.metrics["seconds"]
    linked = [link.split(")")[0] for link in tags["mlflow.note.content"].split("/runs/")[1:]]
    assert [client.get_run(run).info.run_name for run in linked] == ["parent aunt", "aunt · tm"]


def test_the_winner_loads_with_its_own_code_and_requirements_and_can_be_registered(out, client, winner):
    program = """
import builtins, json, sys
sys.meta_path = [finder for finder in sys.meta_path if "forebear" not in repr(finder)]
import mlflow

imported, plain_import = set(), builtins.__import__
def noting_import(name, globals=None, locals=None, fromlist=(), level=0):
    if not level and (globals or {}).get("__name__", "").startswith("forebear."):
        imported.add(name.partition(".")[0])
    return plain_import(name, globals, locals, fromlist, level)
builtins.__import__ = noting_import

mlflow.register_model(sys.argv[1], "kid")
translations = mlflow.pyfunc.load_model("models:/kid/1").predict(sys.argv[2:])
libraries = sorted(imported - sys.stdlib_module_names)
print(json.dumps([translations, sys.modules["forebear.model"].__file__, libraries]))
"""
    environment, many = os.environ | {"MLFLOW_TRACKING_URI": client.tracking_uri}, LINES * 300
    printed = subprocess.check_output(
        [sys.executable, "-c", program, winner.model_uri, *many], env=environment, cwd=out
    )
    translations, module, libraries = json.loads(printed.splitlines()[-1])
    assert translations == Translator.load(out / "best").translate(many)
    assert any(translations)
    assert "/code/forebear/" in module
    (listed,) = (out / "artifacts").rglob("requirements.txt")
    required = {line.partition("==")[0] for line in listed.read_text().split()}
    # These two come with numba and pydantic.
    assert set(libraries) - required <= {"llvmlite", "pydantic_core"}
    assert "torch" in libraries


def test_mlflow_serves_the_winner(out, client, winner):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    programs = Path(sys.executable).parent
    environment = os.environ | {
        "MLFLOW_TRACKING_URI": client.tracking_uri,
        "PATH": f"{programs}:{os.environ['PATH']}",
    }
    command = [
        programs / "mlflow",
        "models",
        "serve",
        "-m",
        winner.model_uri,
        "--env-manager",
        "local",
        "-p",
        str(port),
    ]
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/invocations",
        json.dumps({"inputs": LINES}).encode(),
        {"Content-Type": "application/json"},
    )
    with subprocess.Popen(command, env=environment, cwd=out, process_group=0) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.3)
            answer = json.load(urllib.request.urlopen(request))
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    assert answer["predictions"] == Translator.load(out / "best").translate(LINES)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_link_opens_on_the_trials_and_they_compare_in_a_plot(out, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=40_000)
    with serving(out, None) as (link, _), sync_playwright() as driver:
        nowhere_else = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=[nowhere_else])
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.goto(link)
        try:
            expect(page.get_by_role("link", name="share 0.")).to_have_count(3)
            for title in ("valid_chrf", "replay"):
                expect(page.get_by_role("columnheader").filter(has_text=title).first).to_be_visible()
            page.screenshot(path=tmp_path / "trials.png")
            page.locator(".ag-header-select-all:visible").first.click()
            page.get_by_role("button", name="Compare", exact=True).click()
            expect(page.get_by_text("Comparing 3 Runs")).to_be_visible()
            expect(page.locator(".parcoords .axis-title", has_text="replay")).to_be_visible()
        finally:
            page.screenshot(path=tmp_path / "last.png")
