"""One training step: this rank's share of a batch, the all-reduce, and the update."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..model import kernels
from ..model.fusion import fusion_of, in_force
from ..model.lanes import in_lanes, lane_count
from ..model.transformer import Rows
from .batches import Batch
from .graphs import replayed
from .objective import Objective
from .optimiser import Optimiser
from .ranks import Ranks


class Step:
    def __init__(self, optimiser: Optimiser, objective: Objective, ranks: Ranks, seed: int) -> None:
        self._optimiser, self._objective, self._ranks, self._seed = optimiser, objective, ranks, seed
        self._device = optimiser.weights.device
        self._lanes: list[_Lane] = []
        self._update = replayed(optimiser.update, optimiser.weights)

    def __call__(self, number: int, batch: Batch, learning_rate: float) -> None:
        self.differentiate(number, batch)
        self._optimiser.learning_rate.fill_(learning_rate)
        self._update()

    def differentiate(self, number: int, batch: Batch) -> None:
        """Leave the whole batch's gradient in the optimiser."""
        mine = batch.share(self._ranks.rank, self._ranks.count)
        count = min(lane_count(self._device), mine.rows)
        while len(self._lanes) < count:
            self._lanes.append(_Lane(self._optimiser, self._objective, first=not self._lanes))
        seeds = np.random.SeedSequence([self._seed, number, self._ranks.rank]).generate_state(count).tolist()
        in_lanes(lambda at: self._lanes[at].run(mine.share(at, count), seeds[at]), range(count), self._device)
        self._optimiser.gather([(lane.gradient, lane.loss) for lane in self._lanes[:count]], self._ranks)


class _Lane:
    """Adds up the gradient of some rows in its own buffer. Short of memory, it takes them in slices."""

    def __init__(self, optimiser: Optimiser, objective: Objective, *, first: bool) -> None:
        self._objective, self._device = objective, optimiser.weights.device
        self._model, self.gradient = optimiser.working_model(first=first)
        self.loss, self._per_token = (optimiser.weights.new_zeros(()) for _ in range(2))
        self._by_shape: dict[object, tuple[dict[str, Tensor], Callable[[], None]]] = {}
        self._slices = 1
        self._fusion = fusion_of(optimiser.kernels, self._device)

    def run(self, batch: Batch, seed: int) -> None:
        self._per_token.fill_(1 / batch.target_tokens)
        while not self._fits(batch, seed):
            self._slices *= 2
            self._by_shape.clear()
            torch.cuda.empty_cache()

    def _fits(self, batch: Batch, seed: int) -> bool:
        kernels.seed_dropout(seed, self._device)
        if self._fusion:
            self._fusion.clear(self.gradient)
        else:
            self.gradient.zero_()
        self.loss.zero_()
        try:
            for index in range(self._slices):
                if self._fusion:
                    self._fusion.seed(seed << 30 | index << 16)
                self._run_slice(batch.share(index, self._slices))
        except torch.OutOfMemoryError:
            if self._slices >= batch.rows:
                raise
            return False
        return True

    def _run_slice(self, batch: Batch) -> None:
        shape = tuple(layout.shape for layout in batch.columns.values())
        if shape not in self._by_shape:
            self._by_shape[shape] = self._prepare(batch)
        inputs, work = self._by_shape[shape]
        for name, layout in batch.columns.items():
            host = torch.from_numpy(layout)
            inputs[name].copy_(host.pin_memory() if inputs[name].is_cuda else host, non_blocking=True)
        work()

    def _prepare(self, like: Batch) -> tuple[dict[str, Tensor], Callable[[], None]]:
        """Inputs at fixed addresses, and the work on them, so that a GPU can replay it."""
        inputs = {
            name: self.loss.new_empty(each.shape, dtype=torch.int64) for name, each in like.columns.items()
        }
        columns = {name: Rows(*tensor) for name, tensor in inputs.items()}
        # Not `self`: the cycle would keep a finished stage's memory until the next garbage collection.
        model, objective, fusion = self._model, self._objective, self._fusion
        per_token, total = self._per_token, self.loss

        def work() -> None:
            with in_force(fusion):
                loss = objective(model, columns, per_token)
                loss.backward()
            total.add_(loss.detach())

        return inputs, replayed(work, self.gradient)
