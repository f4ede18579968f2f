"""Warm workers, kept between stages for as long as nothing else wants what they reserve."""

import asyncio
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError

from .capacity import Share
from .workers import WarmWorker

# Other jobs on the cluster, and its autoscaler, wait at most this long for what we don't use.
_IDLE_SECONDS = 60.0


@dataclass
class _Kind:
    idle: list[tuple[Any, float]] = field(default_factory=list)
    starting: dict[asyncio.Task[None], Any] = field(default_factory=dict)
    waiting: deque[asyncio.Future[Any]] = field(default_factory=deque)


class Pool:
    """No stage waits while an idle worker holds a reservation, so reservations can't deadlock."""

    def __init__(self) -> None:
        self._kinds: defaultdict[Share, _Kind] = defaultdict(_Kind)

    async def take(self, share: Share) -> Any:
        """Whichever comes first: a new worker, or one that another stage has finished with."""
        kind = self._kinds[share]
        while kind.idle:
            worker, _ = kind.idle.pop()
            # Its node may have died.
            with suppress(RayError):
                await worker.warm_up.remote()
                return worker
        turn = asyncio.get_running_loop().create_future()
        kind.waiting.append(turn)
        self.dismiss_spares()
        if len(kind.starting) < len(kind.waiting):
            wants = share.resources
            actor: Any = ray.remote(WarmWorker).options(num_cpus=wants["CPU"], num_gpus=wants.get("GPU", 0))
            worker = actor.remote()
            task = asyncio.create_task(self._start(share, worker))
            kind.starting[task] = worker
        return await turn

    def give_back(self, share: Share, worker: Any) -> None:
        kind = self._kinds[share]
        if kind.waiting:
            kind.waiting.popleft().set_result(worker)
        elif any(other.waiting for other in self._kinds.values()):
            ray.kill(worker)
        else:
            kind.idle.append((worker, time.monotonic()))

    def dismiss_spares(self) -> None:
        for kind in self._kinds.values():
            while kind.idle:
                ray.kill(kind.idle.pop()[0])
            while len(kind.starting) > len(kind.waiting):
                task, worker = kind.starting.popitem()
                task.cancel()
                ray.kill(worker)

    def dismiss_long_idle(self) -> None:
        for kind in self._kinds.values():
            while kind.idle and time.monotonic() - kind.idle[0][1] > _IDLE_SECONDS:
                ray.kill(kind.idle.pop(0)[0])

    async def _start(self, share: Share, worker: Any) -> None:
        kind = self._kinds[share]
        try:
            await worker.warm_up.remote()
        except RayError as death:
            ray.kill(worker)
            if len(kind.waiting) >= len(kind.starting):
                kind.waiting.popleft().set_exception(death)
        else:
            self.give_back(share, worker)
        finally:
            kind.starting = {task: each for task, each in kind.starting.items() if each is not worker}
