"""What a running stage tells those who wait for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    validation: dict[str, float] | None = None


Report = Callable[[Progress], None]
"""Called now and then by a running stage. It raises `CancelledError` to stop the stage."""


@dataclass(frozen=True)
class StageEvent:
    key: str
    kind: str
    label: str
    state: Literal["running", "finished", "failed", "cancelled"]
    progress: Progress | None = None


class CancelledError(Exception):
    """Nobody wants the stage any more."""


class DivergedError(Exception):
    """Training blew up. It is the recipe's fault, so other trials may still succeed."""


class StageError(Exception):
    """A stage that was waited for failed."""
