import re
import shlex

import click
import pytest
from manual import DOCS, PAGES, blocks, commands_in

from forebear.cli.main import commands
from forebear.search import load_study
from forebear.spaces import data, recipe, resources, study, training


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


def test_the_commands_for_clusters_parse():
    lines = commands_in("clusters.md")
    assert len(lines) > 3
    for line in lines:
        _, name, *arguments = shlex.split(line)
        command = commands.commands[name]
        _, left_over, _ = command.make_parser(click.Context(command)).parse_args(arguments)
        assert not left_over, line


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
