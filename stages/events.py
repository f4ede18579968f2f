"""What a running stage tells those who wait for it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

from .stage import Stage

T = TypeVar("T")
State = Literal["running", "finished", "failed", "cancelled"]


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    validation: dict[str, float] | None = None


Report = Callable[[Progress], None]
"""Called now and then by a running stage. It raises `CancelledError` to stop the stage."""


def reporting(items: Iterable[T], total: int, report: Report, every: int = 2000) -> Iterator[T]:
    for done, item in enumerate(items):
        if done and done % every == 0:
            report(Progress(done, total))
        yield item


@dataclass(frozen=True)
class StageEvent:
    key: str
    kind: str
    label: str
    state: State
    progress: Progress | None = None

    @classmethod
    def of(cls, stage: Stage, state: State, progress: Progress | None = None) -> "StageEvent":
        return cls(stage.key, stage.kind, stage.label, state, progress)


class CancelledError(Exception):
    """Nobody wants the stage any more."""


class DivergedError(Exception):
    """Training blew up. It is the recipe's fault, so other trials may still succeed."""


class StageError(Exception):
    """A stage that was waited for failed."""

    def __init__(self, message: str, key: str, recipe_at_fault: bool = False) -> None:
        super().__init__(message, key, recipe_at_fault)
        self.key, self.recipe_at_fault = key, recipe_at_fault

    def __str__(self) -> str:
        return str(self.args[0])

    @classmethod
    def of(cls, stage: Stage, cause: BaseException) -> "StageError":
        # By name, because torch isn't imported here.
        too_large = type(cause).__name__ == "OutOfMemoryError"
        if isinstance(cause, DivergedError) or too_large:
            return cls(f"{stage.label}: {cause}", stage.key, recipe_at_fault=True)
        return cls(f"{stage.label}: {type(cause).__name__}: {cause}", stage.key)
