"""Freeing the placement groups of a study that has died.

Ray Train's own cleaner hears of a group only once its workers are up, so a driver killed during a launch
would leave the group's GPUs reserved for good.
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

# A launch may go on for a moment after its dispatcher's death.
_SWEEPS, _SECONDS_BETWEEN_SWEEPS = 5, 1


def start_warden(dispatcher: Any) -> dict[str, float]:
    """Returns what to add to each bundle so that the warden knows it: a little memory, of a random size."""
    mark = {"memory": float(2**21 + secrets.randbelow(2**24))}
    actor: Any = ray.remote(_Warden).options(**on_node(), lifetime="detached")
    actor.remote(dispatcher, mark)
    return mark


class _Warden:
    """It starts by itself, because a call would be lost if the dispatcher died before the actor was up."""

    def __init__(self, dispatcher: Any, mark: dict[str, float]) -> None:
        self._itself = ray.get_runtime_context().current_actor
        threading.Thread(target=self._watch, args=(dispatcher, mark), daemon=True).start()

    def _watch(self, dispatcher: Any, mark: dict[str, float]) -> None:
        with suppress(RayError):
            ray.get(dispatcher.outlive.remote())
        try:
            for _ in range(_SWEEPS):
                for name, group in ray.util.placement_group_table().items():
                    if group["state"] != "REMOVED" and mark.items() <= group["bundles"][0].items():
                        ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(name)))
                time.sleep(_SECONDS_BETWEEN_SWEEPS)
        finally:
            ray.kill(self._itself)
