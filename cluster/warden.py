"""Freeing the placement group of a launch that has died.

Ray Train's own cleaner hears of a group only once its workers are up. A death before that could leave the
group's GPUs reserved, and the stage's next launch waiting for them.
"""

import secrets
import threading
import time
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.placement_group import PlacementGroup

from .placement import on_node

# Train's controller may go on for a moment after the launch that started it.
_SWEEPS, _SECONDS_BETWEEN_SWEEPS = 3, 1


def new_mark() -> dict[str, float]:
    """Train's groups have no name, so ours are known by asking for a little memory, of a random size."""
    return {"memory": float(2**21 + secrets.randbelow(2**25))}


def start_warden(launch: Any, mark: dict[str, float]) -> None:
    actor: Any = ray.remote(_Warden).options(**on_node(), lifetime="detached")
    # In a list, or Ray would wait for the launch's result before it started the actor.
    actor.remote([launch], mark)


class _Warden:
    """It starts by itself, because a call would be lost if the study died before the actor was up."""

    def __init__(self, launches: list[Any], mark: dict[str, float]) -> None:
        self._itself = ray.get_runtime_context().current_actor
        threading.Thread(target=self._watch, args=(launches, mark), daemon=True).start()

    def _watch(self, launches: list[Any], mark: dict[str, float]) -> None:
        try:
            with suppress(RayError):
                ray.get(launches)
            for _ in range(_SWEEPS):
                for name, group in ray.util.placement_group_table().items():
                    if group["state"] != "REMOVED" and mark.items() <= group["bundles"][0].items():
                        ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(name)))
                time.sleep(_SECONDS_BETWEEN_SWEEPS)
        finally:
            ray.kill(self._itself)
