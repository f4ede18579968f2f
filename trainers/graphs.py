"""CUDA graphs: a small step on a GPU spends its time launching kernels, not running them."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..model.hardware import TRAINING_BYTES_A_WEIGHT, gpu_memory, side_stream


def replayed(work: Callable[[], None], weights: Tensor) -> Callable[[], None]:
    """`work` must read and write the same tensors at every call, and never wait for the GPU.

    A graph holds on to its working memory, which a model that fills most of the GPU needs for validation.
    """
    stream = side_stream(weights.device, "steps", urgent=True)
    has_room = stream and TRAINING_BYTES_A_WEIGHT * len(weights) < gpu_memory(weights.device) / 2
    return _Replayed(work, stream) if stream and has_room else work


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
