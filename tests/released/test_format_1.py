"""A study's folder as the first release wrote it, less its store and its t-SNE points."""

import json
import shutil
from pathlib import Path

import pytest
import toy

from forebear.model import Translator
from forebear.stages.plans import Plan
from forebear.stages.records import Records
from forebear.tracking.report import write_report

KEPT = Path(__file__).with_name("format-1")
MADE_FROM = json.loads((KEPT / "made-from.json").read_text())


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(KEPT, tmp_path / "out")


def test_its_model_translates_as_it_did(out):
    wanted = MADE_FROM["translations"]
    assert Translator.load(out / "best", device="cpu").translate(wanted) == list(wanted.values())


def test_its_result_makes_a_report(out):
    assert "chain" in write_report(out).read_text()


def test_its_stages_keep_their_keys(out):
    task = toy.prepared(out.parent, **MADE_FROM["study"])[2].task
    records = Records(out).all
    assert len(records) == 3
    for record in records:
        assert Plan.of(task, record.settings).goal.key == record.key
