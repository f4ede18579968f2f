"""The Ray actor that does each wanted stage once, however many trials ask for it."""

import asyncio
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray

from ..stages.events import CancelledError, Progress, StageError, StageEvent, State
from ..stages.stage import Stage
from ..stages.store import Store
from .board import Board
from .capacity import Capacity
from .workers import Job, WarmWorker, run_with_ray_train

EVERYTHING = "everything"
"""The ticket that hears of every stage, and is never done."""
_POLL_SECONDS = 1.0
# Tune ends a trial without notice, so a ticket that nobody polls lapses.
_LEASE_SECONDS = 60.0
_ATTEMPTS = 3


@dataclass
class News:
    events: list[StageEvent] = field(default_factory=list)
    done: bool = False
    failure: StageError | CancelledError | None = None


@dataclass
class _Mailbox:
    news: News = field(default_factory=News)
    filled: asyncio.Event = field(default_factory=asyncio.Event)
    polled: float = field(default_factory=time.monotonic)


class Dispatcher:
    def __init__(self, store: Store, capacity: Capacity, precision: str) -> None:
        self._store, self._capacity, self._precision = store, capacity, precision
        self._board = Board(store.missing, capacity.slots, capacity.slots_for)
        self._mailboxes: dict[Hashable, _Mailbox] = {EVERYTHING: _Mailbox()}
        self._idle: list[Any] = []
        self._nodes: dict[str, str] = {}
        self._unplaced: set[str] = set()
        self._deaths: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._itself = ray.get_runtime_context().current_actor

    async def request(self, ticket: str, goals: Sequence[Stage]) -> None:
        self._mailboxes[ticket] = _Mailbox()
        self._board.request(ticket, goals)
        self._advance()

    async def poll(self, ticket: str, wait: bool = True) -> News:
        if not (mailbox := self._mailboxes.get(ticket)):
            return News(done=True, failure=CancelledError())
        mailbox.polled = time.monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(mailbox.filled.wait(), _POLL_SECONDS if wait else 0)
        mailbox.filled.clear()
        news, mailbox.news = mailbox.news, News()
        return news

    async def release(self, ticket: Hashable) -> None:
        self._board.release(ticket)
        self._mailboxes.pop(ticket, None)

    async def cancel_all(self) -> None:
        for ticket in self._mailboxes.keys() - {EVERYTHING}:
            self._close(ticket, CancelledError())

    async def progress(self, key: str, node: str, progress: Progress | None) -> int:
        """The cores that the stage may use for now. 0 says that nobody wants it any more."""
        for ticket, mailbox in list(self._mailboxes.items()):
            if ticket != EVERYTHING and time.monotonic() - mailbox.polled > _LEASE_SECONDS:
                await self.release(ticket)
        stage = next(stage for stage in self._board.running if stage.key == key)
        self._nodes[key] = node
        if key in self._unplaced:
            self._unplaced.remove(key)
            self._advance()
        if not self._board.waiting_for(stage):
            return 0
        self._tell(stage, "running", progress)
        sharing = sum(
            self._capacity.slots_for(s) for s in self._board.running if self._nodes.get(s.key, node) == node
        )
        return max(1, self._capacity.cores.get(node, 1) // sharing)

    def _advance(self) -> None:
        for ticket in self._board.satisfied():
            self._close(ticket, None)
        # Until Ray has placed a DDP stage, a new warm worker could take what it waits for.
        for stage in [] if self._unplaced else self._board.start_ready():
            task = asyncio.create_task(self._run(stage))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _run(self, stage: Stage) -> None:
        job = Job(stage, self._store, self._precision, self._itself)
        try:
            failure = await (
                self._on_warm_worker if self._capacity.workers_for(stage) == 1 else self._on_ray_train
            )(job)
        except Exception as death:
            self._deaths[stage.key] += 1
            failure = StageError.of(stage, death) if self._deaths[stage.key] >= _ATTEMPTS else None
        self._unplaced.discard(stage.key)
        self._nodes.pop(stage.key, None)
        self._tell(stage, "failed" if failure else "finished" if self._store.has(stage) else "cancelled")
        for ticket in self._board.waiting_for(stage) if failure else []:
            self._close(ticket, failure)
        self._board.stopped(stage)
        self._advance()

    async def _on_warm_worker(self, job: Job) -> StageError | None:
        wants = self._capacity.for_each_worker(1)
        actor: Any = ray.remote(WarmWorker).options(num_cpus=wants["CPU"], num_gpus=wants.get("GPU", 0))
        worker = self._idle.pop() if self._idle else actor.remote()
        failure: StageError | None = await worker.run.remote(job)
        if failure or self._unplaced:
            ray.kill(worker)
        else:
            self._idle.append(worker)
        return failure

    async def _on_ray_train(self, job: Job) -> StageError | None:
        self._unplaced.add(job.stage.key)
        while self._idle:
            ray.kill(self._idle.pop())
        workers = self._capacity.workers_for(job.stage)
        launch: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(run_with_ray_train)
        failure: StageError | None = await launch.remote(
            job, workers, self._capacity.for_each_worker(workers)
        )
        return failure

    def _tell(self, stage: Stage, state: State, progress: Progress | None = None) -> None:
        for ticket in (EVERYTHING, *self._board.waiting_for(stage)):
            self._mailboxes[ticket].news.events.append(StageEvent.of(stage, state, progress))
            self._mailboxes[ticket].filled.set()

    def _close(self, ticket: Hashable, failure: StageError | CancelledError | None) -> None:
        self._board.release(ticket)
        mailbox = self._mailboxes[ticket]
        mailbox.news.done, mailbox.news.failure = True, failure
        mailbox.filled.set()
