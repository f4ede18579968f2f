"""CUDA graphs: a small step on a GPU spends its time launching kernels, not running them."""

from collections.abc import Callable

import torch

from ..model.hardware import side_stream


def replayed(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """`work` must read and write the same tensors at every call, and never wait for the GPU."""
    stream = side_stream(device, "steps", urgent=True)
    return _Replayed(work, stream) if stream else work


class _Replayed:
    def __init__(self, work: Callable[[], None], stream: torch.cuda.Stream) -> None:
        self._work, self._stream, self._warm = work, stream, False
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        if not self._warm:
            # A real step. Libraries set themselves up in it, on the stream that will be captured.
            self._stream.wait_stream(torch.cuda.current_stream())
            try:
                with torch.cuda.stream(self._stream):
                    self._work()
            finally:
                torch.cuda.current_stream().wait_stream(self._stream)
            self._warm = True
            return
        if self._graph is None:
            graph = torch.cuda.CUDAGraph()
            # NCCL's watchdog thread makes CUDA calls too, which the default mode would count as errors.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._work()
            self._graph = graph
        self._graph.replay()
