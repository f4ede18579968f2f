"""The manual's commands and snippets, run as written but on toy corpora and for a few steps."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import openpyxl
import pytest
import toy
from click.testing import CliRunner
from manual import DOCS, blocks, commands_in

from forebear.cli.main import commands

FEW_STEPS = [
    f"{block}={{max_steps: 2, batch_tokens: 128, valid_every: 2}}"
    for block in ("parent_training", "child_training")
]
FEW_TRIALS = ["search.trials=2", "search.seeds=0", "search.baselines=[scratch]"]
SMALLEST = "model={encoder_layers: 1, decoder_layers: 2, width: 32, feed_forward: 64, heads: 2}"


def with_settings(line, *settings):
    return line + "".join(
        f" --set {shlex.quote(each)}" for each in (*settings, *FEW_STEPS, *FEW_TRIALS, SMALLEST)
    )


def shell(line):
    return subprocess.check_output(["bash", "-o", "pipefail", "-c", line], text=True)


def python(snippet):
    return subprocess.check_output([sys.executable, "-c", snippet], text=True)


def write_corpus(prefix, language, pairs):
    toy_language = "aunt" if pairs > 200 else "kid"
    toy.write_corpus(prefix, toy_language, pairs, f"{language} {prefix.name}")
    Path(f"{prefix}.{toy_language}").rename(f"{prefix}.{language}")


@pytest.fixture(autouse=True)
def in_a_users_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_a_new_user_gets_from_files_to_a_model(tmp_path):
    """BERTScore is left out, since its default model is over a gigabyte."""
    for language, pairs in (("az", 200), ("tr", 400)):
        write_corpus(tmp_path / f"my-corpora/{language}-en/train", language, pairs)
    workbook = openpyxl.Workbook()
    for row in (("az", "en"), ("Salam", "Hello")):
        workbook.active.append(row)
    workbook.save("pairs.xlsx")
    for name in ("new.az", "baseline.en", "ours.en", "test.en"):
        Path(name).write_text("Salam\n")

    lines = [line for page in ("data.md", "../README.md", "python.md") for line in commands_in(page)]
    (serve,) = (line for line in lines if " ui " in line)
    for line in dict.fromkeys(each.replace(" --bertscore default", "") for each in lines if each != serve):
        auto = ("recipe=auto", "recipe.back_translation_lines=20")
        shell(with_settings(line, *auto) if " search " in line else line)
    result = json.loads(Path("runs/az/result.json").read_text())
    assert [trial["state"] for trial in result["trials"]] == ["complete"] * 2
    assert result["trials"][0]["settings"]["back_translation"] is True
    assert "['" in python(blocks("python.md", "python")[2])

    with subprocess.Popen(shlex.split(serve), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert b"MLflow" in urllib.request.urlopen(server.stdout.readline().strip()).read()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0

    (table,) = commands_in("methods.md")
    table = table.replace("runs/table", "runs/old --store runs/az/store")
    shell(with_settings(table, "bertscore=false", "tracking=none", "seeds=1"))
    assert len(json.loads(Path("runs/old/result.json").read_text())["recipes"]) == 5

    cleaning = [line for line in commands_in("clusters.md") if " clean " in line]
    both, one = (shell(line.replace("/shared/store", "runs/az/store")) for line in cleaning)
    assert [("runs/az" in kept, "runs/old" in kept) for kept in (both, one)] == [(True, True), (True, False)]


def test_training_from_python(tmp_path):
    toy.write_study(tmp_path)
    assert "['" in python(blocks("python.md", "python")[0])


def test_a_tune_experiment_of_ones_own(tmp_path, monkeypatch):
    # Tune keeps its results in the home folder.
    monkeypatch.setenv("HOME", str(tmp_path))
    toy.write_study(tmp_path, recipe={"lineage": ["aunt"], "replay": {"choice": [0, 0.5]}})
    settings, _, model = python(blocks("python.md", "python")[1]).splitlines()[-1].rpartition(" ")
    assert "'replay'" in settings
    assert Path(model, "weights.safetensors").is_file()


def test_the_commands_that_make_the_results(tmp_path, monkeypatch):
    studies = shutil.copytree(DOCS.parent / "benchmarks/studies", tmp_path / "studies")
    monkeypatch.chdir(studies)
    for named in {
        each for file in studies.iterdir() for each in re.findall(r"\.\./data/[\w/-]+", file.read_text())
    }:
        language = pair[1] if (pair := re.search(r"(\w+)-en/", named)) else "az"
        write_corpus(Path(named), language, 100 if named.endswith("train") else 8)

    lines = commands_in("results.md")
    assert len(lines) > 5
    for line in lines:
        _, *arguments = shlex.split(with_settings(line, "tracking=none", "seeds=1"))
        done = CliRunner().invoke(commands, arguments, catch_exceptions=False)
        assert done.exit_code == 0, (line, done.output)
        result = json.loads(Path(arguments[arguments.index("--out") + 1], "result.json").read_text())
        assert {trial["state"] for trial in result["trials"]} == {"complete"}, line
