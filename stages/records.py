"""Trial records: one immutable file a trial. MLflow and the result are projections of them."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from .files import read_json, write_json


@dataclass(frozen=True, kw_only=True)
class Record:
    number: int
    name: str
    state: Literal["complete", "pruned", "failed"]
    settings: dict[str, Any]
    """The recipe, with dotted keys."""
    seed: int
    key: str
    """Of the stage that scores the recipe on validation data, so it covers all that the score depends on."""
    stages: list[str]
    """The keys of the trainings, Fishers and translations behind it, upstream first."""
    valid: dict[str, float] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    curve: list[dict[str, float]] = field(default_factory=list)
    started: float
    seconds: float
    reason: str | None = None
    compute_seconds: float | None = None
    """Of the stages that no earlier trial had, on all their workers, wherever they were first made."""
    provenance: dict[str, str] = field(default_factory=dict)
    """The corpora's digests, the libraries' versions, and the last training's settings in full."""


class Records:
    def __init__(self, out: Path) -> None:
        self._folder = out / "trials"
        self.all: list[Record] = []
        self.damaged: list[Path] = []
        paths = {int(path.stem): path for path in self._folder.glob("*.json") if path.stem.isdecimal()}
        for _, path in sorted(paths.items()):
            try:
                self.all.append(Record(**read_json(path)))
            except (ValueError, TypeError):
                self.damaged.append(path)
        self.next_number = max(paths, default=-1) + 1

    def add(self, record: Record) -> str:
        """Returns its file's name in the study's folder."""
        name = f"{record.number:04}.json"
        write_json(self._folder / name, asdict(record))
        self.all.append(record)
        self.next_number = record.number + 1
        return f"{self._folder.name}/{name}"
