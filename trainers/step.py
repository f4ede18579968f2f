"""One training step: this rank's share of a batch, the all-reduce, and the update."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..model import kernels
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
        self._lanes = [_Lane(optimiser, objective, optimiser.gradient_and_loss)]
        self._update = replayed(optimiser.update, self._device)

    def __call__(self, number: int, batch: Batch, learning_rate: float) -> None:
        self.differentiate(number, batch)
        self._optimiser.learning_rate.fill_(learning_rate)
        self._update()

    def differentiate(self, number: int, batch: Batch) -> None:
        """Leave the whole batch's gradient in the optimiser."""
        mine, total = batch.share(self._ranks.rank, self._ranks.count), self._optimiser.gradient_and_loss
        count = min(lane_count(self._device), mine.rows)
        while len(self._lanes) < count:
            self._lanes.append(_Lane(self._optimiser, self._objective, torch.empty_like(total)))
        seeds = np.random.SeedSequence([self._seed, number, self._ranks.rank]).generate_state(count).tolist()
        in_lanes(lambda at: self._lanes[at].run(mine.share(at, count), seeds[at]), range(count), self._device)
        self._optimiser.gather([lane.result for lane in self._lanes[1:count]])
        self._ranks.sum(total)


class _Lane:
    """Computes the gradient of some rows into its own buffer. Short of memory, it takes them in slices."""

    def __init__(self, optimiser: Optimiser, objective: Objective, result: Tensor) -> None:
        self._optimiser, self._objective, self.result = optimiser, objective, result
        self._per_token = result.new_zeros(())
        self._by_shape: dict[object, tuple[dict[str, Tensor], Callable[[], None]]] = {}
        self._slices = 1

    def run(self, batch: Batch, seed: int) -> None:
        self._per_token.fill_(1 / batch.target_tokens)
        while not self._fits(batch, seed):
            self._slices *= 2
            self._by_shape.clear()
            torch.cuda.empty_cache()

    def _fits(self, batch: Batch, seed: int) -> bool:
        kernels.seed_dropout(seed, self.result.device)
        try:
            self._run_slice(batch.share(0, self._slices))
            for index in range(1, self._slices):
                so_far = self.result.clone()
                self._run_slice(batch.share(index, self._slices))
                self.result += so_far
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
            name: self.result.new_empty(each.shape, dtype=torch.int64) for name, each in like.columns.items()
        }
        columns = {name: Rows(*tensor) for name, tensor in inputs.items()}
        model, objective, per_token = self._optimiser.working, self._objective, self._per_token
        differentiate = self._optimiser.differentiator(self.result)
        return inputs, replayed(
            lambda: differentiate(objective(model, columns, per_token)), self.result.device
        )
