"""Asking the dispatcher for stages, from a study's driver or from its trials."""

import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ..spaces.errors import InputError
from ..spaces.locations import address, is_remote
from ..spaces.study import StudyFile
from ..stages.events import StageEvent
from ..stages.kinds import Training
from ..stages.stage import Stage
from ..stages.store import Store
from .capacity import Capacity, living_nodes
from .dispatcher import EVERYTHING, Dispatcher, News
from .placement import on_node

# Every trial keeps a call open.
_MOST_CALLERS = 100_000


@dataclass(frozen=True)
class RayBuilder:
    dispatcher: Any
    capacity: Capacity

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
    store: Store,
    file: StudyFile,
    trainings: Iterable[Training],
    marker: str,
    on_event: Callable[[StageEvent], None],
) -> Iterator[RayBuilder]:
    """Start a dispatcher on the current cluster. Its workers end with it.

    `trainings` are the kinds that it will be asked for, and `marker` is a file that the store has.
    """
    capacity = Capacity.checked(living_nodes(), file.resources.stages_per_gpu, trainings)
    _check_that_nodes_see(store, marker)
    # Beside the driver, so that it outlives every other node.
    actor: Any = ray.remote(Dispatcher).options(**on_node(), max_concurrency=_MOST_CALLERS)
    dispatcher = actor.remote(store, capacity, file.resources.precision)
    dispatcher.keep_up.remote()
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
        yield RayBuilder(dispatcher, capacity)
    finally:
        ending.set()
        thread.join()
        ray.kill(dispatcher)


def _check_that_nodes_see(store: Store, marker: str) -> None:
    """Otherwise a node would fail, or write stages that nobody finds, only when its turn came."""
    read: Any = ray.remote(_read)
    ours = None if is_remote(store.place) else ray.get_runtime_context().get_node_id()
    reads = [
        (node["NodeManagerAddress"], read.options(**on_node(node["NodeID"])).remote(store, marker))
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != ours
    ]
    for node, reading in reads:
        try:
            ray.get(reading)
        except RayTaskError as error:
            cure = (
                "Give every node the AWS_ variables before `ray start`."
                if is_remote(store.place)
                else "Put --out, or --store, on a file system that all nodes share, or in S3."
            )
            if not isinstance(error.cause, OSError | InputError):
                cure = "Install Forebear on every node, or name it in the job's runtime environment."
            raise InputError(f"The node {node} can't read the store {address(store.place)}. {cure}") from None


def _read(store: Store, name: str) -> bytes:
    return store.read(name)
