"""The trials as a table for a spreadsheet."""

import csv
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

from ..spaces.distributions import label

_OPENS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def trials_csv(trials: Sequence[Mapping[str, Any]]) -> bytes:
    rows = [
        {
            name: trial.get(name)
            for name in ("number", "name", "state", "reason", "seed", "seconds", "compute_seconds")
        }
        | {f"valid_{name}": score for name, score in trial["valid"].items()}
        | {name: label(name, value) for name, value in trial["settings"].items()}
        for trial in trials
    ]
    text = StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    # Without the BOM, Excel would misread λ and every name that isn't ASCII.
    return text.getvalue().encode("utf-8-sig")


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_OPENS_A_FORMULA) else value
