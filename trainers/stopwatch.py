"""Timing work on a device that may still be doing it."""

import time

import torch


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self._ends = [torch.cuda.Event(enable_timing=True) for _ in range(2 * (device.type == "cuda"))]
        self._started, self.queueing_seconds = time.perf_counter(), 0.0
        if self._ends:
            self._ends[0].record()

    def stop(self) -> None:
        """Once the last of the work has been queued."""
        self.queueing_seconds = time.perf_counter() - self._started
        if self._ends:
            self._ends[1].record()

    def seconds(self) -> float:
        """Waits for the work."""
        if not self._ends:
            return self.queueing_seconds
        self._ends[1].synchronize()
        return float(self._ends[0].elapsed_time(self._ends[1])) / 1000
