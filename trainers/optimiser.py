"""The trained weights in one flat float32 buffer, and AdamW on it."""

from collections.abc import Set

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from ..model.transformer import Transformer, Weights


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
        self._gradients = list(self.unflatten(self.gradient).values())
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

    def differentiate(self, loss: Tensor) -> None:
        torch._foreach_copy_(
            self._gradients, torch.autograd.grad(loss, self._trained, materialize_grads=True)
        )
        self._loss.copy_(loss.detach())

    def update(self) -> None:
        """A step whose gradient isn't finite is skipped. All ranks hold one gradient, so they agree."""
        if self._anchor:
            origin, stiffness = self._anchor
            drift = self.weights - origin
            pull = drift * stiffness
            self.gradient += pull
            self._loss += pull.dot(drift) / 2
        norm = self.gradient.dot(self.gradient).sqrt()
        broken = (~(norm + self._loss).isfinite()).float()
        adamw(
            [self.weights],
            [self.gradient],
            [self._moments[0]],
            [self._moments[1]],
            [],
            [self._updates],
            fused=True,
            capturable=self.weights.is_cuda,
            grad_scale=(norm / self._clip_norm).clamp(min=1) if self._clip_norm else None,
            found_inf=broken,
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.98,
            eps=1e-8,
            weight_decay=self._weight_decay,
            amsgrad=False,
            maximize=False,
        )
        self.skipped += broken
        self.loss_sum += self._loss.nan_to_num(0, 0, 0)
        self._copy.copy_(self.weights)

    def load(self, weights: Tensor) -> None:
        self.weights.copy_(weights)
        self._copy.copy_(self.weights)
