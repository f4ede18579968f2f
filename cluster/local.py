"""Building stages in this process, one after another. It needs no Ray."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..spaces.errors import InputError
from ..stages.events import DivergedError, StageError, StageEvent
from ..stages.stage import Stage
from ..stages.store import Store


@dataclass(frozen=True)
class LocalBuilder:
    store: Store
    precision: str
    on_event: Callable[[StageEvent], None]

    def build(self, goals: Sequence[Stage]) -> None:
        while missing := self.store.missing(goals):
            self._perform(missing[0])

    def _perform(self, stage: Stage) -> None:
        from torch import OutOfMemoryError

        from ..trainers.perform import perform
        from ..trainers.workbench import Workbench

        self.on_event(StageEvent.of(stage, "running"))
        try:
            report = lambda progress: self.on_event(StageEvent.of(stage, "running", progress))  # noqa: E731
            perform(stage, Workbench(self.store, report, self.precision))
        except (DivergedError, OutOfMemoryError, InputError, OSError) as error:
            self.on_event(StageEvent.of(stage, "failed"))
            raise StageError.of(stage, error) from error
        self.on_event(StageEvent.of(stage, "finished"))
