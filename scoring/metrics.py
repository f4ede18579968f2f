"""BLEU and chrF, as the `sacrebleu` command computes them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

import regex
from sacrebleu import BLEU, CHRF
from sacrebleu.metrics.base import Metric

_CHINESE = {"zh", "zho", "chi", "cmn", "yue", "wuu", "lzh"}
_UNSPACED = {"ja", "jpn", "th", "tha", "km", "khm", "lo", "lao", "my", "mya", "bur", "bo", "bod", "dz", "dzo"}

# It warns at every validation about text that looks tokenised.
logging.getLogger("sacrebleu").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Score:
    value: float
    signature: str


def bleu_tokeniser(language: str | None, references: Sequence[str]) -> str:
    """The default splits at spaces, so text without them would score 0. The script decides unknown codes."""
    code = re.split("[-_]", (language or "").lower())[0]
    text = "".join(references[:500])

    def share(pattern: str) -> float:
        return len(regex.findall(pattern, text)) / max(len(regex.findall(r"[\p{L}\p{M}]", text)), 1)

    if code in _CHINESE:
        return "zh"
    if code in _UNSPACED or share(r"[\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=SA}]") > 0.2:
        return "char"
    return "zh" if share(r"\p{Han}") > 0.3 else "13a"


class Scorer:
    """Scores any number of systems against the same references."""

    def __init__(self, references: Sequence[str], language: str | None) -> None:
        self.metrics: dict[str, Metric] = {
            "bleu": BLEU(tokenize=bleu_tokeniser(language, references), references=[references]),
            "chrf": CHRF(references=[references]),
        }

    def __call__(self, hypotheses: Sequence[str]) -> dict[str, Score]:
        return {
            name: Score(metric.corpus_score(hypotheses, None).score, str(metric.get_signature()))
            for name, metric in self.metrics.items()
        }
