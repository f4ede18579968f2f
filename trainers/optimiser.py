"""The trained weights in one flat float32 buffer, and AdamW on it."""

from collections.abc import Callable, Sequence, Set
from math import ceil
from typing import TypeVar

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ..model.lanes import in_lanes, lane_count
from ..model.transformer import Transformer, Weights

T = TypeVar("T")


class Optimiser:
    """Frozen weights stay outside the buffer, where neither decay nor momentum can reach them.

    `master` is the float32 model. `working` computes the gradients, on a bfloat16 copy that is refreshed
    once a step. One buffer makes that copy, clipping, AdamW and the all-reduce one operation each.
    """

    def __init__(
        self,
        start: Transformer,
        dtype: torch.dtype,
        *,
        frozen: Set[str] = frozenset(),
        stiffness: Weights | None = None,
        weight_decay: float = 0.0,
        clip_norm: float = 0.0,
    ) -> None:
        """`stiffness` is EWC's strength × Fisher, for each weight. It pulls towards `start`."""
        initial = start.state_dict()
        self._shapes = {name: weight.shape for name, weight in initial.items() if name not in frozen}
        self._weight_decay, self._clip_norm = weight_decay, clip_norm
        self.weights = self._flatten(initial)
        self._copy = self.weights.to(dtype)
        self.master = Transformer.from_weights(start.shape, initial | self.unflatten(self.weights))
        still = {name: initial[name].to(dtype) for name in frozen}
        self.working = Transformer.from_weights(start.shape, still | self.unflatten(self._copy))
        self._trained = [self.working.get_parameter(name).requires_grad_() for name in self._shapes]

        # The loss rides at the end, so that ranks need one all-reduce.
        self.gradient_and_loss = self.weights.new_zeros(len(self.weights) + 1)
        self.gradient, self._loss = self.gradient_and_loss[:-1], self.gradient_and_loss[-1]
        self._anchor = (self.weights.clone(), self._flatten(stiffness)) if stiffness else None
        self._moments = [torch.zeros_like(self.weights) for _ in range(2)]
        self._updates = self.weights.new_zeros(())
        self.learning_rate = self.weights.new_zeros(())
        self.loss_sum = self.weights.new_zeros(())
        self.skipped = self.weights.new_zeros(())

    def unflatten(self, flat: Tensor) -> Weights:
        views = flat.split([shape.numel() for shape in self._shapes.values()])
        return {
            name: view.view(shape) for (name, shape), view in zip(self._shapes.items(), views, strict=True)
        }

    def _flatten(self, weights: Weights) -> Tensor:
        return torch.cat([weights[name].flatten() for name in self._shapes])

    def differentiator(self, result: Tensor) -> Callable[[Tensor], None]:
        """Writes a loss's gradient, and the loss, to a buffer laid out like `gradient_and_loss`."""
        views = list(self.unflatten(result[:-1]).values())

        def differentiate(loss: Tensor) -> None:
            torch._foreach_copy_(views, torch.autograd.grad(loss, self._trained, materialize_grads=True))
            result[-1].copy_(loss.detach())

        return differentiate

    def gather(self, others: Sequence[Tensor]) -> None:
        """Add other lanes' buffers to `gradient_and_loss`."""
        if others:
            self._by_shard(lambda shard: [self.gradient[shard].add_(other[:-1][shard]) for other in others])
            self._loss += sum(other[-1] for other in others)

    def update(self) -> None:
        """A step whose gradient isn't finite is skipped. All ranks hold one gradient, so they agree."""
        squared_norm, penalty = torch.stack(self._by_shard(self._add_anchor)).sum(dim=0)
        norm, loss = squared_norm.sqrt(), self._loss + penalty
        broken = (~(norm + loss).isfinite()).float()
        excess = (norm / self._clip_norm).clamp(min=1) if self._clip_norm else None
        self._by_shard(lambda shard: self._adamw(shard, excess, broken))
        self._updates += 1 - broken
        self.skipped += broken
        self.loss_sum += loss.nan_to_num(0, 0, 0)

    def _by_shard(self, work: Callable[[slice], T]) -> list[T]:
        # Cut at multiples of 64, so that vector instructions treat each weight as they would with no cut.
        size = 64 * ceil(len(self.weights) / lane_count(self.weights.device) / 64)
        return in_lanes(
            work, [slice(at, at + size) for at in range(0, len(self.weights), size)], self.weights.device
        )

    def _add_anchor(self, shard: slice) -> Tensor:
        """Returns the shard's squared gradient norm and its EWC penalty."""
        gradient, penalty = self.gradient[shard], self.weights.new_zeros(())
        if self._anchor:
            origin, stiffness = self._anchor
            drift = self.weights[shard] - origin[shard]
            pull = drift * stiffness[shard]
            gradient += pull
            penalty = pull.dot(drift) / 2
        return torch.stack([gradient.dot(gradient), penalty])

    def _adamw(self, shard: slice, excess: Tensor | None, broken: Tensor) -> None:
        adamw(
            [self.weights[shard]],
            [self.gradient[shard]],
            [self._moments[0][shard]],
            [self._moments[1][shard]],
            [],
            [self._updates.clone()],
            fused=True,
            capturable=self.weights.is_cuda,
            grad_scale=excess,
            found_inf=broken,
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.98,
            eps=1e-8,
            weight_decay=self._weight_decay,
            amsgrad=False,
            maximize=False,
        )
        if self._copy is not self.weights:
            self._copy[shard] = self.weights[shard]

    def state(self) -> Weights:
        """The tensors themselves: copying into them, then calling `load`, restores a state."""
        return {
            "weights": self.weights,
            "mean": self._moments[0],
            "square": self._moments[1],
            "updates": self._updates,
        }

    def load(self, weights: Tensor) -> None:
        self.weights.copy_(weights)
        self._copy.copy_(self.weights)
