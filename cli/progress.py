"""Progress on standard error: a leaderboard and bars in a terminal, plain lines anywhere else."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text

from ..search import Observer
from ..stages.events import StageEvent
from ..stages.records import Record
from ..tracking.tables import METRIC_NAMES

_SECONDS_BETWEEN_LINES = 30
_LEADERS = 5


@contextmanager
def showing_progress(metric: str) -> Iterator[Observer]:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    bars = _Board(
        *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2
    )
    with bars:
        yield _Display(bars, metric)


class _Board(Progress):
    leaders: Table | None = None

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from [self.leaders] if self.leaders else []
        yield from super().get_renderables()


class _Display(Observer):
    def __init__(self, bars: _Board, metric: str) -> None:
        self._bars, self._metric = bars, metric
        self._tasks: dict[str, TaskID] = {}
        self._last_line: dict[str, float] = {}
        self._leaders: list[Record] = []
        self._trials = 0
        self._lock = threading.Lock()

    def note(self, message: str) -> None:
        self._bars.console.print(message)

    def trial(self, record: Record) -> None:
        outcome = f"{record.state}: {record.reason}"
        if record.state == "complete":
            scores = ", ".join(f"{METRIC_NAMES[name]} {value:.1f}" for name, value in record.valid.items())
            is_best = not self._leaders or self._score(record) > self._score(self._leaders[0])
            outcome = scores + ", the best so far" * is_best
        self.note(f"Trial {record.number} ({record.name}): {outcome}")

    def recalled(self, record: Record) -> None:
        self._trials += 1
        if record.state == "complete":
            self._leaders = sorted([*self._leaders, record], key=self._score, reverse=True)[:_LEADERS]
        if self._leaders:
            metrics = self._leaders[0].valid
            name = Column(
                f"best of {self._trials} trials",
                no_wrap=True,
                max_width=self._bars.console.width - 16 * len(metrics),
            )
            table = Table("#", name, *map(METRIC_NAMES.__getitem__, metrics), box=box.SIMPLE_HEAD)
            for each in self._leaders:
                table.add_row(
                    str(each.number), Text(each.name), *(f"{each.valid[metric]:.1f}" for metric in metrics)
                )
            self._bars.leaders = table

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
