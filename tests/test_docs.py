import re
from pathlib import Path

import pytest
import toy

from forebear.search import load_study
from forebear.spaces import data, recipe, resources, study, training

DOCS = Path(__file__).parents[1] / "docs"


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), flags=re.DOTALL)[1]


@pytest.mark.parametrize("module", [study, data, resources, recipe, training])
def test_every_key_is_documented(module):
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    keys = {key for section in vars(module).values() for key in getattr(section, "__pydantic_fields__", ())}
    assert keys
    assert not {key for key in keys if not re.search(rf"`{key}`|[{{ ]{key}: ", text)}


def test_the_example_study_loads(tmp_path):
    (tmp_path / "study.yaml").write_text(block("study-file.md", "yaml"))
    assert len(load_study(tmp_path / "study.yaml").space.searched) == 5


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(toy.write_study(tmp_path).parent)
    exec(block("python.md", "python"), {})
    assert "['" in capsys.readouterr().out
