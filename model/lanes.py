"""Using several cores by giving each its own part of the work.

Our operations are too small to split well: OpenMP spends their time at barriers, moves every tensor
between the cores' caches, and stalls if another program takes a core. Lanes are threads that each run
the whole model on different sentences. PyTorch releases the GIL inside each operation.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

# More would queue for the GIL, so further cores go to splitting operations within each lane.
_MOST_LANES = 4


def lane_count(device: torch.device) -> int:
    """It follows `torch.set_num_threads`."""
    return 1 if device.type == "cuda" else min(torch.get_num_threads(), _MOST_LANES)


def in_lanes(work: Callable[[T], R], items: Sequence[T], device: torch.device) -> list[R]:
    lanes = lane_count(device)
    if lanes == 1:
        return list(map(work, items))
    return list(_pool(lanes, torch.get_num_threads() // lanes).map(work, items))


@cache
def _pool(lanes: int, threads_each: int) -> ThreadPoolExecutor:
    def set_up() -> None:
        # The first call sets a thread's count from the process's, which would undo the second.
        torch.get_num_threads()
        torch.set_num_threads(threads_each)

    return ThreadPoolExecutor(lanes, initializer=set_up)
