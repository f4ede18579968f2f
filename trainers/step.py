"""One training step: this rank's share of a batch, the all-reduce, and the update."""

from collections.abc import Callable

import numpy as np
import torch

from ..model.transformer import Rows
from .batches import TARGET, Batch
from .graphs import replayed
from .objective import Objective
from .optimiser import Optimiser
from .ranks import Ranks


class Step:
    def __init__(self, optimiser: Optimiser, objective: Objective, ranks: Ranks, seed: int) -> None:
        self._optimiser, self._objective, self._ranks, self._seed = optimiser, objective, ranks, seed
        self._device = optimiser.weights.device
        self._per_token = optimiser.weights.new_zeros(())
        self._by_shape: dict[object, tuple[dict[str, torch.Tensor], Callable[[], None]]] = {}
        self._update = replayed(optimiser.update, self._device)
        self._slices = 1

    def __call__(self, number: int, batch: Batch, learning_rate: float) -> None:
        self.differentiate(number, batch)
        self._optimiser.learning_rate.fill_(learning_rate)
        self._update()

    def differentiate(self, number: int, batch: Batch) -> None:
        """Leave the whole batch's gradient in the optimiser. Short of memory, accumulate it in slices."""
        mine = batch.share(self._ranks.rank, self._ranks.count)
        while not self._fits(number, mine):
            self._slices *= 2
            self._by_shape.clear()
            torch.cuda.empty_cache()
        self._ranks.sum(self._optimiser.gradient_and_loss)

    def _fits(self, number: int, batch: Batch) -> bool:
        seed = int(np.random.SeedSequence([self._seed, number, self._ranks.rank]).generate_state(1)[0])
        (torch.cuda if self._device.type == "cuda" else torch.default_generator).manual_seed(seed)
        self._per_token.fill_(1 / batch.target_tokens)
        result = self._optimiser.gradient_and_loss
        try:
            self._run(batch.share(0, self._slices))
            for index in range(1, self._slices):
                so_far = result.clone()
                self._run(batch.share(index, self._slices))
                result += so_far
        except torch.OutOfMemoryError:
            if self._slices >= batch.columns[TARGET].shape[1]:
                raise
            return False
        return True

    def _run(self, batch: Batch) -> None:
        shape = tuple(layout.shape for layout in batch.columns.values())
        if shape not in self._by_shape:
            self._by_shape[shape] = self._prepare(batch)
        inputs, work = self._by_shape[shape]
        for name, layout in batch.columns.items():
            host = torch.from_numpy(layout)
            inputs[name].copy_(host.pin_memory() if inputs[name].is_cuda else host, non_blocking=True)
        work()

    def _prepare(self, like: Batch) -> tuple[dict[str, torch.Tensor], Callable[[], None]]:
        inputs = {
            n: torch.empty(c.shape, dtype=torch.int64, device=self._device) for n, c in like.columns.items()
        }
        columns = {name: Rows(*tensor) for name, tensor in inputs.items()}
        optimiser, objective, per_token = self._optimiser, self._objective, self._per_token

        def work() -> None:
            optimiser.differentiate(objective(optimiser.working, columns, per_token))

        return inputs, replayed(work, self._device)
