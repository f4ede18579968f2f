"""Progress on standard error: bars in a terminal, plain lines anywhere else."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ..search import Observer
from ..stages.events import StageEvent
from ..stages.records import Record
from ..tracking.tables import METRIC_NAMES

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def showing_progress(metric: str) -> Iterator[Observer]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    bars = Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2
    )
    with bars:
        yield _Display(bars, metric)


class _Display(Observer):
    def __init__(self, bars: Progress, metric: str) -> None:
        self._bars, self._metric = bars, metric
        self._tasks: dict[str, TaskID] = {}
        self._last_line: dict[str, float] = {}
        self._best = float("-inf")
        self._lock = threading.Lock()

    def note(self, message: str) -> None:
        self._bars.console.print(message)

    def trial(self, record: Record) -> None:
        outcome = f"{record.state}: {record.reason}"
        if record.state == "complete":
            scores = ", ".join(f"{METRIC_NAMES[name]} {value:.1f}" for name, value in record.valid.items())
            outcome = scores + ", the best so far" * (self._score(record) > self._best)
        self.note(f"Trial {record.number} ({record.name}): {outcome}")

    def recalled(self, record: Record) -> None:
        if record.state == "complete":
            self._best = max(self._best, self._score(record))

    def _score(self, record: Record) -> float:
        return record.valid.get(self._metric, record.valid["chrf"])

    def stage(self, event: StageEvent) -> None:
        with self._lock:
            if event.key not in self._tasks:
                self._tasks[event.key] = self._bars.add_task(event.label, total=None)
                self._last_line[event.key] = time.monotonic()
            task = next(task for task in self._bars.tasks if task.id == self._tasks[event.key])
            if event.state != "running":
                self._bars.remove_task(self._tasks.pop(event.key))
                if event.state == "finished" and event.kind == "training":
                    self.note(f"  trained {event.label} in {task.elapsed:.0f} s")
            elif event.progress:
                self._bars.update(task.id, completed=event.progress.done, total=event.progress.total)
                if (
                    self._bars.disable
                    and time.monotonic() - self._last_line[event.key] > _SECONDS_BETWEEN_LINES
                ):
                    self._last_line[event.key] = time.monotonic()
                    left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
                    self.note(f"  {event.label}: {task.percentage:.0f}%{left}")
