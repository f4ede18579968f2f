import base64
import csv
import re
from html.parser import HTMLParser
from io import StringIO

import toy

from forebear.search import train
from forebear.tracking.lineage_tree import best_by_lineage, draw_tree
from forebear.tracking.trials_csv import trials_csv

HOSTILE = "<script>alert(1)</script> $\\frac$ [bold]"


def test_the_report_has_the_papers_plots_and_keeps_text_as_text(tmp_path):
    compare = {
        f"l={depth} {HOSTILE}": {"method": "tsft", "lineage": ["aunt"], "freeze_depth": depth}
        for depth in (0, 1)
    }
    study = toy.write_study(tmp_path, name=HOSTILE, recipe=None, compare=compare)
    sources = tmp_path / "kid" / "test.kid"
    sources.write_text(HOSTILE + sources.read_text())
    train(study, tmp_path / "out")

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        (lambda tag, attributes: tags.append((tag, dict(attributes)))),
        texts.append,
    )
    parser.feed((tmp_path / "out" / "report.html").read_text())
    assert "script" not in {tag for tag, _ in tags}
    assert any(re.match(re.escape(HOSTILE) + r"\w", text) for text in texts)
    assert tags.count(("td", {"dir": "auto"})) == 4 * 8
    images = {
        each["alt"].split()[0]: base64.b64decode(each["src"].split(",")[1])
        for tag, each in tags
        if tag == "img"
    }
    assert set(images) == {"Each", "Score", "Learning", "t-SNE"}
    assert b"freeze_depth" in images["Score"]
    assert not any(b"<script" in image for image in images.values())


def test_the_trials_table_holds_no_formula():
    trial = {
        "number": 0,
        "name": "=cmd()",
        "reason": ' @x,"y"',
        "valid": {"chrf": -1.5},
        "settings": {"lineage": ["-λ"]},
    }
    (row,) = csv.DictReader(StringIO(trials_csv([trial]).decode("utf-8-sig")))
    assert [row[name] for name in ("name", "reason", "valid_chrf", "lineage")] == [
        "'=cmd()",
        '\' @x,"y"',
        "-1.5",
        "'-λ",
    ]


def test_the_tree_branches_by_round_and_shows_each_lineages_best():
    tried = [(["de", "tr"], 30), (["de", "tr"], 33), (["de", ["es", "fi"]], 31)]
    trials = [{"settings": {"lineage": lineage}, "valid": {"chrf": score}} for lineage, score in tried]
    places = {
        text.get_text(): text.get_position()
        for text in draw_tree(best_by_lineage(trials, "chrf"), "").axes[0].texts
    }
    assert places == {"no parent": (0, -1.5), "de": (1, -1.5), "tr  33.0": (2, -1), "es+fi  31.0": (2, -2)}
