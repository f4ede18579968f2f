import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import openpyxl
import pytest
import toy

from forebear.cli.main import commands
from forebear.search import load_study
from forebear.spaces import data, recipe, resources, study, training

DOCS = Path(__file__).parents[1] / "docs"


PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
QUICKLY = ["search.trials=2", "search.seeds=0", "search.baselines=[scratch]", "model=tiny"]
QUICKLY += [
    f"{block}={{max_steps: 4, batch_tokens: 128, valid_every: 4}}"
    for block in ("parent_training", "child_training")
]
QUICKLY += ["recipe=auto", "recipe.back_translation_lines=20"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), flags=re.DOTALL)


def commands_in(page):
    """Each `forebear` command as a shell reads it, with those that run over several lines joined."""
    text = re.sub(r"\\\n|\n  +(?=\w+: )", " ", "".join(blocks(page, "sh")))
    return [
        line.split("  #")[0].strip()
        for line in re.findall(r"(?:^|-- )(forebear .*)", text, flags=re.MULTILINE)
    ]


@pytest.mark.parametrize("module", [study, data, resources, recipe, training])
def test_every_key_is_documented(module):
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    keys = {key for section in vars(module).values() for key in getattr(section, "__pydantic_fields__", ())}
    assert keys
    assert not {key for key in keys if not re.search(rf"`{key}`|[{{ ]{key}: ", text)}


@pytest.mark.parametrize(("page", "searched"), [("study-file.md", 5), ("pretrained.md", 1)])
def test_the_example_studies_load(tmp_path, page, searched):
    (tmp_path / "study.yaml").write_text(blocks(page, "yaml")[0])
    assert len(load_study(tmp_path / "study.yaml").space.searched) == searched


def test_every_command_parses_and_the_benchmarks_studies_load():
    studies = 0
    for line in (line for page in PAGES for line in commands_in(page)):
        _, name, *arguments = shlex.split(re.split(r" [<|] ", line)[0])
        command = commands.commands[name]
        given, left_over, _ = command.make_parser(click.Context(command)).parse_args(arguments)
        assert not left_over, line
        if (path := DOCS.parent / "benchmarks/studies" / str(given.get("study"))).is_file():
            studies += bool(load_study(path, given.get("overrides", ())))
    assert studies > 5


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.is_file(), (page.name, target)
            headings = re.findall(r"^#+ (.*)", file.read_text(), flags=re.MULTILINE) if anchor else []
            assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings], (
                page.name,
                anchor,
            )


def test_a_new_user_gets_from_files_to_a_model_as_the_pages_say(tmp_path, monkeypatch):
    """The commands and snippets run as written, but for `ui`, BERTScore and the length of the search."""
    for toy_language, language, pairs in (("kid", "az", 200), ("aunt", "tr", 400)):
        prefix = tmp_path / f"my-corpora/{language}-en/train"
        toy.write_corpus(prefix, toy_language, pairs, language)
        Path(f"{prefix}.{toy_language}").rename(f"{prefix}.{language}")
    workbook = openpyxl.Workbook()
    for row in (("az", "en"), ("Salam", "Hello")):
        workbook.active.append(row)
    workbook.save(tmp_path / "pairs.xlsx")
    for name in ("new.az", "baseline.en", "ours.en", "test.en"):
        (tmp_path / name).write_text("Salam\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    lines = [line for page in ("data.md", "../README.md", "python.md") for line in commands_in(page)]
    for line in dict.fromkeys(
        line.replace(" --bertscore default", "") for line in lines if " ui " not in line
    ):
        settings = "".join(f" --set {shlex.quote(each)}" for each in QUICKLY) * (" search " in line)
        subprocess.run(["bash", "-o", "pipefail", "-c", line + settings], check=True)
    result = json.loads(Path("runs/az/result.json").read_text())
    assert [trial["state"] for trial in result["trials"]] == ["complete"] * 2
    assert result["trials"][0]["settings"]["back_translation"] is True

    train_it, _, load_it = blocks("python.md", "python")
    assert "['" in subprocess.check_output([sys.executable, "-c", load_it], text=True)
    monkeypatch.chdir(toy.write_study(tmp_path / "fixed").parent)
    assert "['" in subprocess.check_output([sys.executable, "-c", train_it], text=True)
