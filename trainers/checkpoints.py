"""A long training's state at its last validation, so that it needn't start again if it is stopped."""

import hashlib
import json
import time
from typing import Any

from safetensors.torch import load, save

from ..model.transformer import Weights
from ..stages.kinds import Training
from ..stages.store import Store

_SECONDS_BETWEEN = 60.0
State = tuple[dict[str, Any], Weights]


class Checkpoint:
    """The file is a digest, a line of JSON, and tensors."""

    def __init__(self, store: Store, stage: Training) -> None:
        self._store, self._name = store, store.checkpoint_name(stage)
        self._seconds_between = stage.schedule.checkpoint_seconds or _SECONDS_BETWEEN
        self._saved = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= self._seconds_between

    def save(self, state: State) -> None:
        facts, tensors = state
        body = json.dumps(facts).encode() + b"\n" + save({name: each.cpu() for name, each in tensors.items()})
        self._store.write(self._name, hashlib.sha256(body).digest() + body)
        self._saved = time.monotonic()

    def load(self) -> State | None:
        try:
            content = self._store.read(self._name)
        except FileNotFoundError:
            return None
        digest, body = content[:32], content[32:]
        if hashlib.sha256(body).digest() != digest:
            return None
        facts, tensors = body.split(b"\n", 1)
        return json.loads(facts), load(tensors)

    def remove(self) -> None:
        self._store.remove(self._name)
