"""Scoring files of translations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..corpus.lines import read_lines
from ..spaces.errors import InputError
from .metrics import Scorer
from .significance import paired_bootstrap


def score_files(
    systems: Sequence[Path], reference: Path, language: str | None, bertscore_model: str | None
) -> list[dict[str, Any]]:
    """A row for each system. Its p-values are against the first."""
    references = list(read_lines(reference))
    if not any(references):
        raise InputError(f"{reference} holds no text.")
    outputs = [list(read_lines(system)) for system in systems]
    for system, output in zip(systems, outputs, strict=True):
        if len(output) != len(references):
            raise InputError(
                f"{system} has {len(output)} lines, but {reference} has {len(references)}. They must match."
            )
    rows: list[dict[str, Any]] = [
        {"system": str(system)}
        | {
            name: {"score": e.value, "interval": e.interval, "p_value": e.p_value, "signature": e.signature}
            for name, e in estimates.items()
        }
        for system, estimates in zip(
            systems, paired_bootstrap(outputs, Scorer(references, language)), strict=True
        )
    ]
    if bertscore_model:
        from .bertscore import bertscore, default_model

        if bertscore_model == "default" and not language:
            raise InputError("BERTScore's default model depends on the language: add --language.")
        model = default_model(language or "") if bertscore_model == "default" else bertscore_model
        for row, output in zip(rows, outputs, strict=True):
            score = bertscore(output, references, model, language or "")
            row["bertscore"] = {"score": score.value, "signature": score.signature}
    return rows
