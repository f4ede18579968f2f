"""The Ray actor that does each wanted stage once, however many trials ask for it."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import ray
from ray.exceptions import RayError

from ..spaces.errors import InputError
from ..stages.events import CancelledError, Progress, StageError, StageEvent, State
from ..stages.kinds import Training
from ..stages.stage import Stage
from ..stages.store import Store
from .board import Board
from .capacity import Capacity, Need, living_nodes
from .launch import launch
from .pool import Pool
from .workers import Job

EVERYTHING = "everything"
"""The ticket that hears of every stage, and is never done."""
_POLL_SECONDS = 1.0
# Tune ends a trial without notice, so a ticket that nobody polls lapses. That is counted in rounds of
# upkeep, because while the dispatcher checks a large stage's files, nobody can poll.
_LEASE_ROUNDS = 30
_ATTEMPTS = 3
_UPKEEP_SECONDS = 2.0
_MINUTES_WITHOUT_NODES = 10


@dataclass
class News:
    events: list[StageEvent] = field(default_factory=list)
    done: bool = False
    failure: StageError | CancelledError | None = None


@dataclass
class _Mailbox:
    news: News = field(default_factory=News)
    filled: asyncio.Event = field(default_factory=asyncio.Event)
    rounds_unpolled: int = 0


@dataclass
class _Attempts:
    """A stage may be lost any number of times, so long as it gets further in between."""

    furthest: int = 0
    losses: int = 0


@dataclass
class _Running:
    stage: Stage
    need: Need
    node: str | None = None
    """Known once the stage has been placed, and has reported."""


class Dispatcher:
    def __init__(self, store: Store, capacity: Capacity, precision: str) -> None:
        self._store, self._capacity, self._precision = store, capacity, precision
        self._board = Board(store.missing, capacity.size, lambda stage: self._capacity.need(stage).size)
        self._mailboxes: dict[Hashable, _Mailbox] = {EVERYTHING: _Mailbox()}
        self._pool = Pool()
        self._running: dict[str, _Running] = {}
        self._attempts: dict[str, _Attempts] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._itself = ray.get_runtime_context().current_actor

    async def keep_up(self) -> None:
        """Follow the nodes as they come and go. It never returns."""
        supplied = time.monotonic()
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            self._capacity = replace(self._capacity, nodes=living_nodes())
            self._board.size = self._capacity.size
            self._pool.dismiss_long_idle()
            if self._placing_a_group:
                self._pool.dismiss_spares()
            for ticket, mailbox in list(self._mailboxes.items()):
                mailbox.rounds_unpolled += 1
                if ticket != EVERYTHING and mailbox.rounds_unpolled > _LEASE_ROUNDS:
                    await self.release(ticket)
            homeless = [stage for stage in self._board.wanted() if not self._capacity.at_once(stage)]
            if not homeless:
                supplied = time.monotonic()
            elif time.monotonic() - supplied > 60 * _MINUTES_WITHOUT_NODES:
                reason = f"for {_MINUTES_WITHOUT_NODES} minutes, no living node could run it."
                self._fail(homeless[0], StageError(f"{homeless[0].label}: {reason}", homeless[0].key))
            self._advance()

    async def request(self, ticket: str, goals: Sequence[Stage]) -> None:
        self._mailboxes[ticket] = _Mailbox()
        try:
            self._board.request(ticket, goals)
        except (OSError, InputError) as unreadable:
            self._close(ticket, StageError(str(unreadable), key=""))
        self._advance()

    async def poll(self, ticket: str, wait: bool = True) -> News:
        if not (mailbox := self._mailboxes.get(ticket)):
            return News(done=True, failure=CancelledError())
        mailbox.rounds_unpolled = 0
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
        if not (running := self._running.get(key)):
            return 0
        stage, newly_placed, running.node = running.stage, running.node is None, node
        if newly_placed:
            self._advance()
        if not self._board.waiting_for(stage):
            return 0
        if progress and progress.done > self._attempts[key].furthest:
            self._attempts[key] = _Attempts(progress.done)
        self._tell(stage, "running", progress)
        return (isinstance(stage, Training) and stage.schedule.cores) or self._cores_each(node)

    def _cores_each(self, node: str) -> int:
        """Stages borrow idle cores. One that has several workers, or no node yet, may be on any node."""
        needs = [e.need for e in self._running.values() if e.node in (node, None) or e.need.workers > 1]
        taken = sum(need.workers * max(1, need.share.cores) for need in needs)
        return max(1, self._capacity.nodes[node].cores // taken if node in self._capacity.nodes else 1)

    @property
    def _placing_a_group(self) -> bool:
        """Until Ray has placed a stage with several workers, any warm worker may hold what it waits for."""
        return any(each.need.workers > 1 and each.node is None for each in self._running.values())

    def _advance(self) -> None:
        for ticket in self._board.satisfied():
            self._close(ticket, None)
        for stage in [] if self._placing_a_group else self._board.start_ready():
            self._running[stage.key] = _Running(stage, self._capacity.need(stage))
            self._attempts.setdefault(stage.key, _Attempts())
            task = asyncio.create_task(self._run(stage, self._running[stage.key].need))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _run(self, stage: Stage, need: Need) -> None:
        job = Job(stage, self._store, self._precision, self._itself)
        try:
            failure, lost = (
                await (self._on_warm_worker if need.workers == 1 else self._on_group)(job, need),
                False,
            )
        except Exception as death:
            failure, lost = StageError.of(stage, death), True
        del self._running[stage.key]
        try:
            self._settle(stage, failure, lost=lost)
        except Exception as unreadable:
            self._board.running.pop(stage, None)
            self._fail(stage, StageError.of(stage, unreadable))
        self._advance()

    def _settle(self, stage: Stage, failure: StageError | None, *, lost: bool) -> None:
        if failure and (lost or self._store.lacks_input(stage)):
            self._attempts[stage.key].losses += 1
            failure = failure if self._attempts[stage.key].losses >= _ATTEMPTS else None
        if failure:
            self._fail(stage, failure)
        elif self._store.has(stage):
            self._tell(stage, "finished")
            del self._attempts[stage.key]
        else:
            self._tell(stage, "cancelled")
        self._board.stopped(stage)

    async def _on_warm_worker(self, job: Job, need: Need) -> StageError | None:
        worker = await self._pool.take(need.share)
        try:
            failure: StageError | None = await worker.run.remote(job)
        except RayError:
            ray.kill(worker)
            raise
        # A failure may have left its GPU's memory in any state.
        if failure:
            ray.kill(worker)
        else:
            self._pool.give_back(need.share, worker)
        if self._placing_a_group:
            self._pool.dismiss_spares()
        return failure

    async def _on_group(self, job: Job, need: Need) -> StageError | None:
        self._pool.dismiss_spares()
        return await launch(job, need)

    def _fail(self, stage: Stage, failure: StageError) -> None:
        self._tell(stage, "failed")
        for ticket in self._board.waiting_for(stage):
            self._close(ticket, failure)

    def _tell(self, stage: Stage, state: State, progress: Progress | None = None) -> None:
        for ticket in (EVERYTHING, *self._board.waiting_for(stage)):
            self._mailboxes[ticket].news.events.append(StageEvent.of(stage, state, progress))
            self._mailboxes[ticket].filled.set()

    def _close(self, ticket: Hashable, failure: StageError | CancelledError | None) -> None:
        self._board.release(ticket)
        mailbox = self._mailboxes[ticket]
        mailbox.news.done, mailbox.news.failure = True, failure
        mailbox.filled.set()
