"""Who waits for which stage, and so what may start. It has no Ray in it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from ..stages.stage import Stage


@dataclass
class Board:
    missing: Callable[[Sequence[Stage]], list[Stage]]
    size: Fraction
    size_of: Callable[[Stage], Fraction]
    running: dict[Stage, Fraction] = field(default_factory=dict)
    _goals: dict[Hashable, Sequence[Stage]] = field(default_factory=dict)
    _pending: dict[Hashable, list[Stage]] = field(default_factory=dict)

    def request(self, ticket: Hashable, goals: Sequence[Stage]) -> None:
        self._goals[ticket], self._pending[ticket] = goals, self.missing(goals)

    def release(self, ticket: Hashable) -> None:
        self._goals.pop(ticket, None)
        self._pending.pop(ticket, None)

    def waiting_for(self, stage: Stage) -> list[Hashable]:
        return [ticket for ticket, pending in self._pending.items() if stage in pending]

    def wanted(self) -> set[Stage]:
        return {stage for pending in self._pending.values() for stage in pending}

    def satisfied(self) -> list[Hashable]:
        return [ticket for ticket, pending in self._pending.items() if not pending]

    def start_ready(self) -> list[Stage]:
        """Older requests go first. A wide stage that doesn't fit holds the rest back, or it would starve."""
        free = self.size - sum(self.running.values())
        started: list[Stage] = []
        for pending in self._pending.values():
            for stage in pending:
                if stage in self.running or any(earlier in pending for earlier in stage.upstream):
                    continue
                if (size := self.size_of(stage)) > free:
                    return started
                free -= size
                self.running[stage] = size
                started.append(stage)
        return started

    def stopped(self, stage: Stage) -> None:
        """However it ended, the store says what is still to do."""
        del self.running[stage]
        for ticket in self.waiting_for(stage):
            self._pending[ticket] = self.missing(self._goals[ticket])
