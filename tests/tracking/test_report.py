import base64
import re
from html.parser import HTMLParser

import toy

from forebear.search import train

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
    images = {
        each["alt"].split()[0]: base64.b64decode(each["src"].split(",")[1])
        for tag, each in tags
        if tag == "img"
    }
    assert set(images) == {"Each", "Score", "Learning", "t-SNE"}
    assert b"freeze_depth" in images["Score"]
    assert not any(b"<script" in image for image in images.values())
