"""CUDA graphs: a small step on a GPU spends its time launching kernels, not running them."""

from collections.abc import Callable

import torch

_WARM_UP_CALLS = 2


def replayed(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """`work` must read and write the same tensors at every call, and never wait for the GPU."""
    return _Replayed(work) if device.type == "cuda" else work


class _Replayed:
    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._calls = work, 0
        self._stream = torch.cuda.Stream()
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if self._calls < _WARM_UP_CALLS:
            # These are real steps. Libraries set themselves up in them, on the stream that will be captured.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._work()
            torch.cuda.current_stream().wait_stream(self._stream)
            self._calls += 1
            return
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            # NCCL's watchdog thread makes CUDA calls too, which the default mode would count as errors.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._work()
            self._graph = graph
        self._graph.replay()
