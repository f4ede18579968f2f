"""Asking the dispatcher for stages, from a study's driver or from its trials."""

import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from ..spaces.study import StudyFile
from ..stages.events import StageEvent
from ..stages.stage import Stage
from ..stages.store import Store
from .capacity import Capacity
from .dispatcher import EVERYTHING, Dispatcher, News


@dataclass(frozen=True)
class RayBuilder:
    dispatcher: Any
    slots: int

    def watch(self, goals: Sequence[Stage]) -> Generator[StageEvent]:
        """Build the goals, yielding their stages' events. Closing it withdraws the request."""
        ticket = uuid.uuid4().hex
        try:
            ray.get(self.dispatcher.request.remote(ticket, goals))
            while True:
                news: News = ray.get(self.dispatcher.poll.remote(ticket))
                yield from news.events
                if news.failure:
                    raise news.failure
                if news.done:
                    return
        finally:
            self.dispatcher.release.remote(ticket)

    def build(self, goals: Sequence[Stage]) -> None:
        for _ in self.watch(goals):
            pass

    def cancel_all(self) -> None:
        ray.get(self.dispatcher.cancel_all.remote())


@contextmanager
def dispatching(
    store: Store, file: StudyFile, most_workers: int, on_event: Callable[[StageEvent], None]
) -> Iterator[RayBuilder]:
    """Start a dispatcher on the current cluster. Its workers end with it."""
    capacity = Capacity.of_cluster(file.stages_per_gpu)
    capacity.check(most_workers)
    actor: Any = ray.remote(Dispatcher).options(num_cpus=0)
    dispatcher = actor.remote(store, capacity, file.resources.precision)
    ending = threading.Event()

    def relay() -> None:
        with suppress(RayError):
            last = False
            while not last:
                last = ending.is_set()
                for event in ray.get(dispatcher.poll.remote(EVERYTHING, not last)).events:
                    on_event(event)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield RayBuilder(dispatcher, capacity.slots)
    finally:
        ending.set()
        thread.join()
        ray.kill(dispatcher)
