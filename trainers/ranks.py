"""The processes that share a training. One process is the case with no group."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from torch import OutOfMemoryError, Tensor, distributed

T = TypeVar("T")


class PeerLostError(Exception):
    """Another rank has died or failed. Whatever is wrong, it isn't wrong here."""


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise PeerLostError(str(error)) from error


@dataclass(frozen=True)
class Ranks:
    group: distributed.ProcessGroup | None = None

    @property
    def rank(self) -> int:
        return self.group.rank() if self.group else 0

    @property
    def count(self) -> int:
        return self.group.size() if self.group else 1

    def sum(self, tensor: Tensor) -> None:
        if self.count > 1:
            with _together():
                distributed.all_reduce(tensor, group=self.group)

    def ask_first(self, question: Callable[[], T]) -> T:
        """Run on rank 0. Every rank gets its answer, or its exception, so all take one decision."""
        if self.count == 1:
            return question()
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = question()
            except Exception as error:
                outcome[1] = error
        with _together():
            distributed.broadcast_object_list(outcome, group=self.group, group_src=0)
        if outcome[1]:
            raise outcome[1]
        return cast(T, outcome[0])
