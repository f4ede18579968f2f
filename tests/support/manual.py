"""The manual's pages, and the code in them."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), flags=re.DOTALL)


def commands_in(page):
    """Each `forebear` command as a shell reads it, with those that run over several lines joined."""
    text = re.sub(r"\\\n|\n  +(?=\w+: )", " ", "".join(blocks(page, "sh")))
    return [
        line.split("  #")[0].strip()
        for line in re.findall(r"(?:^|-- )(forebear .*)", text, flags=re.MULTILINE)
    ]
