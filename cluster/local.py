"""Building stages in this process, one after another. It needs no Ray."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..spaces.errors import InputError
from ..stages.events import DivergedError, StageError, StageEvent
from ..stages.kinds import Training
from ..stages.stage import Stage
from ..stages.store import Store


@dataclass(frozen=True)
class LocalBuilder:
    store: Store
    precision: str
    on_event: Callable[[StageEvent], None]

    def build(self, goals: Sequence[Stage]) -> None:
        replanned: set[Stage] = set()
        while missing := self.store.missing(goals):
            stage = missing[0]
            try:
                self._perform(stage)
            except StageError:
                if stage in replanned or not self.store.lacks_input(stage):
                    raise
                replanned.add(stage)

    def _perform(self, stage: Stage) -> None:
        import torch

        from ..trainers.perform import perform
        from ..trainers.workbench import Workbench

        self.on_event(StageEvent.of(stage, "running"))
        threads = torch.get_num_threads()
        if isinstance(stage, Training) and stage.schedule.cores:
            torch.set_num_threads(stage.schedule.cores)
        try:
            report = lambda progress: self.on_event(StageEvent.of(stage, "running", progress))  # noqa: E731
            perform(stage, Workbench(self.store, report, self.precision))
        except (DivergedError, torch.OutOfMemoryError, InputError, OSError) as error:
            self.on_event(StageEvent.of(stage, "failed"))
            raise StageError.of(stage, error) from error
        finally:
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)
        self.on_event(StageEvent.of(stage, "finished"))
