"""The demo's study, on the Plone project's translations of its user interface."""

import re
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from ..spaces.errors import InputError
from ..stages.store import write_lines

_CHILD, _PARENTS = "gl", ("es", "pt_BR", "eu")
_SPLITS = {"valid": slice(200), "test": slice(200, 500), "train": slice(500, 1000)}
_MOST_WORDS = 6
_STUDY = """\
# Galician to English from 500 pairs. The text is from plone.app.locales, by Plone's translators (GPL).
name: demo gl-en
source: gl
target: en
data: {train: gl-en/train, valid: gl-en/valid, test: gl-en/test}
parents:
  es: {train: es-en/train}
  pt_BR: {train: pt_BR-en/train}
  eu: {train: eu-en/train}
model: tiny
vocabulary_sizes: {shared: 1000, parent: 2000, joint: 2000}
recipe:
  method: tm
  lineage: {choice: [[es], [pt_BR], [eu], [[es, pt_BR]]]}
  tied_embeddings: true
  vocabulary: keep
  ewc_strength: {choice: [0, 1]}
  replay: {choice: [0, 0.75]}
parent_training: {max_steps: 1400, batch_tokens: 512, learning_rate: 2e-3, dropout: 0.1}
child_training: {max_steps: 300, batch_tokens: 512, learning_rate: 1e-3, valid_every: 60}
search: {trials: 8, seeds: 0, baselines: [scratch], time: 4m}
"""


def write_demo_study(out: Path) -> Path:
    folder = out / "demo-data"
    for language in (_CHILD, *_PARENTS):
        pairs = _pairs(language)
        for split, part in _SPLITS.items() if language == _CHILD else [("train", slice(None))]:
            (folder / f"{language}-en").mkdir(parents=True, exist_ok=True)
            write_lines(
                folder / f"{language}-en" / f"{split}.{language}", (source for source, _ in pairs[part])
            )
            write_lines(folder / f"{language}-en" / f"{split}.en", (english for _, english in pairs[part]))
    (folder / "study.yaml").write_text(_STUDY, encoding="utf-8")
    return folder / "study.yaml"


def _pairs(language: str) -> list[tuple[str, str]]:
    """Short strings, one translation each, in an order that only their text decides."""
    try:
        import polib

        locales = Path(str(distribution("plone.app.locales").locate_file("plone/app/locales/locales")))
    except (ImportError, PackageNotFoundError):
        raise InputError('The demo needs its extra. In the checkout, run: pip install ".[demo]"') from None
    found: dict[str, tuple[str, str]] = {}
    for catalogue in sorted((locales / language / "LC_MESSAGES").glob("*.po")):
        for entry in polib.pofile(str(catalogue)).translated_entries():
            # Where the id is only a key, the English is in a comment.
            default = re.search(r'Default: "(.*)"', entry.comment, flags=re.DOTALL)
            english, source = (
                " ".join(text.split()) for text in (default[1] if default else entry.msgid, entry.msgstr)
            )
            if source and 0 < len(english.split()) <= _MOST_WORDS and not re.search(r"[$<_%]", english):
                found.setdefault(english.casefold(), (source, english))
    return [found[key] for key in sorted(found, key=lambda key: sha256(key.encode()).digest())]
