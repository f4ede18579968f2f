"""Who waits for which stage, and so what may start. It has no Ray in it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from ..stages.stage import Stage


@dataclass
class Board:
    missing: Callable[[Sequence[Stage]], list[Stage]]
    slots: int
    slots_for: Callable[[Stage], int]
    running: set[Stage] = field(default_factory=set)
    _goals: dict[Hashable, Sequence[Stage]] = field(default_factory=dict)
    _pending: dict[Hashable, list[Stage]] = field(default_factory=dict)

    def request(self, ticket: Hashable, goals: Sequence[Stage]) -> None:
        self._goals[ticket], self._pending[ticket] = goals, self.missing(goals)

    def release(self, ticket: Hashable) -> None:
        self._goals.pop(ticket, None)
        self._pending.pop(ticket, None)

    def waiting_for(self, stage: Stage) -> list[Hashable]:
        return [ticket for ticket, pending in self._pending.items() if stage in pending]

    def satisfied(self) -> list[Hashable]:
        return [ticket for ticket, pending in self._pending.items() if not pending]

    def start_ready(self) -> list[Stage]:
        """Older requests go first. A wide stage that doesn't fit holds the rest back, or it would starve."""
        free = self.slots - sum(map(self.slots_for, self.running))
        started: list[Stage] = []
        for pending in self._pending.values():
            for stage in pending:
                if stage in self.running or any(earlier in pending for earlier in stage.upstream):
                    continue
                if self.slots_for(stage) > free:
                    return started
                free -= self.slots_for(stage)
                self.running.add(stage)
                started.append(stage)
        return started

    def stopped(self, stage: Stage) -> None:
        """However it ended, the store says what is still to do."""
        self.running.discard(stage)
        for ticket in self.waiting_for(stage):
            self._pending[ticket] = self.missing(self._goals[ticket])
