"""The trained weights in one flat float32 buffer, and AdamW on it."""

from collections.abc import Callable, Sequence, Set
from importlib import import_module
from math import ceil
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ..model.hardware import Kernels
from ..model.lanes import in_lanes, lane_count
from ..model.transformer import Transformer, Weights
from .losses import term_kernels
from .ranks import Ranks

T = TypeVar("T")


class Optimiser:
    """Frozen weights stay outside the buffer, where neither decay nor momentum can reach them.

    Gradients are computed on a bfloat16 copy that is refreshed once a step. One buffer makes that copy,
    clipping, AdamW and the all-reduce one operation each.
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
        kernels: Kernels = "torch",
    ) -> None:
        """`stiffness` is EWC's strength × Fisher, for each weight. It pulls towards `start`."""
        initial = start.state_dict()
        self._architecture, self.kernels = start.shape, kernels
        # The output bias goes last, so that a vocabulary's odd size misaligns nothing after it.
        trained = sorted((name for name in initial if name not in frozen), key="output_bias".__eq__)
        self._shapes = {name: initial[name].shape for name in trained}
        self._frozen = {name: initial[name] for name in frozen}
        self._settings: dict[str, Any] = {
            "beta1": 0.9,
            "beta2": 0.98,
            "eps": 1e-8,
            "weight_decay": weight_decay,
        }
        self._clip_norm = clip_norm
        self.weights = self._flatten(initial)
        self._copy = self.weights.to(dtype)
        # In float32, PyTorch's own kernels pass over the weights no more often.
        fuses = kernels == "numba" and self._copy is not self.weights
        self._fused_update = import_module(".numba_update", __package__) if fuses else None

        # The loss rides at the end, so that ranks need one all-reduce.
        self._gradient_and_loss = self.weights.new_zeros(len(self.weights) + 1)
        self._gradient, self.loss = self._gradient_and_loss[:-1], self._gradient_and_loss[-1]
        self.gradient_parts = [self._gradient]
        self._anchor = (self.weights.clone(), self._flatten(stiffness)) if stiffness else None
        self._moments = [torch.zeros_like(self.weights) for _ in range(2)]
        self._updates = self.weights.new_zeros(())
        self.learning_rate = self.weights.new_zeros(())
        self.loss_sum = self.weights.new_zeros(())
        self.skipped = self.weights.new_zeros(())

    def model_on(self, flat: Tensor) -> Transformer:
        """A model on views of these weights, and on the frozen ones."""
        frozen = {name: weight.to(flat.dtype) for name, weight in self._frozen.items()}
        return Transformer.from_weights(self._architecture, frozen | self.unflatten(flat))

    def working_model(self, *, first: bool) -> tuple[Transformer, Tensor]:
        """A model for one lane, and the flat buffer that its backward pass adds to."""
        # Only a GPU's products can add bfloat16 to float32.
        like = self._gradient if self.kernels == "triton" else self._copy
        gradient = self._gradient if first and like.dtype == self._gradient.dtype else torch.empty_like(like)
        model = self.model_on(self._copy)
        for name, view in self.unflatten(gradient).items():
            weight = model.get_parameter(name).requires_grad_()
            weight.grad_dtype, weight.grad = view.dtype, view
        return model, gradient

    def unflatten(self, flat: Tensor) -> Weights:
        views = flat.split([shape.numel() for shape in self._shapes.values()])
        return {
            name: view.view(shape) for (name, shape), view in zip(self._shapes.items(), views, strict=True)
        }

    def _flatten(self, weights: Weights) -> Tensor:
        return torch.cat([weights[name].flatten() for name in self._shapes])

    def gather(self, lanes: Sequence[tuple[Tensor, Tensor]], ranks: Ranks) -> None:
        """From the lanes' gradients and losses, to the whole batch's `gradient_parts` and `loss`."""
        (first, *others), losses = zip(*lanes, strict=True)
        self.loss.copy_(sum(losses[1:], start=losses[0]))
        if self._fused_update and ranks.count == 1 and not self._anchor:
            self.gradient_parts = [first, *others]
            return

        def add_up(shard: slice) -> None:
            for other in others:
                first[shard].add_(other[shard])
            if first is not self._gradient:
                self._gradient[shard] = first[shard]

        self._by_shard(add_up)
        ranks.sum(self._gradient_and_loss)

    def update(self) -> None:
        """A step whose gradient isn't finite is skipped. All ranks hold one gradient, so they agree."""
        squared_norm, penalty = torch.stack(self._by_shard(self._anchor_and_measure)).sum(dim=0)
        norm, loss = squared_norm.sqrt(), self.loss + penalty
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

    def _anchor_and_measure(self, shard: slice) -> Tensor:
        """Adds EWC's pull to the shard's gradient. Returns the gradient's squared norm, and EWC's penalty."""
        gradient, penalty = self._gradient[shard], self.weights.new_zeros(())
        if self._anchor:
            origin, stiffness = self._anchor
            pull = term_kernels(self.kernels).pull
            penalty = pull(gradient, self.weights[shard], origin[shard], stiffness[shard])
        if fused := self._fused_update:
            return torch.stack([fused.squared_norm([part[shard] for part in self.gradient_parts]), penalty])
        return torch.stack([gradient.dot(gradient), penalty])

    def _adamw(self, shard: slice, excess: Tensor | None, broken: Tensor) -> None:
        weights, mean, square, copy = state = [
            each[shard] for each in (self.weights, *self._moments, self._copy)
        ]
        parts = [part[shard] for part in self.gradient_parts]
        if fused := self._fused_update:
            if not broken:
                step, rate = float(self._updates) + 1, float(self.learning_rate)
                fused.adamw(parts, state, step, float(excess or 1), lr=rate, **self._settings)
            return
        adamw(
            [weights],
            parts,
            [mean],
            [square],
            [],
            [self._updates.clone()],
            fused=True,
            capturable=weights.is_cuda,
            grad_scale=excess,
            found_inf=broken,
            lr=self.learning_rate,
            amsgrad=False,
            maximize=False,
            **self._settings,
        )
        if self._copy is not self.weights:
            copy.copy_(weights)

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
