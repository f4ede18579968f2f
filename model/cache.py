"""Decoding one token at a time, with the keys and values of earlier ones kept.

A sentence is one row, and its beams are that row's query positions. All that its beams ever computed
stays where it was written, and a mask shows each beam its own ancestors. So reordering the beams
copies nothing, and the source's keys are held once, not once a beam.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import torch
from torch import Tensor

from . import products
from .architecture import NO_DROPOUT
from .attention import Mask
from .transformer import Rows, Transformer

# oneDNN builds a kernel for each number of rows that it meets, so the batch shrinks in steps.
_SIZE_STEP = 4
# A GPU takes longer to launch the copies than to carry a few finished sentences along.
_SHRINKS_TO = {"cpu": 1.0, "cuda": 0.7}


@dataclass(frozen=True)
class Compaction:
    """Drops rows by moving the last of the others into their places, so that little is copied."""

    holes: Tensor
    movers: Tensor
    left: int

    @staticmethod
    def rows_worth_keeping(living: int, rows: int, device: torch.device) -> int | None:
        """None if too few would go."""
        left = living if living < _SIZE_STEP else _SIZE_STEP * ceil(living / _SIZE_STEP)
        return left if left < _SHRINKS_TO[device.type] * rows else None

    @classmethod
    def keeping(cls, alive: Tensor, left: int) -> "Compaction":
        movers = alive[left:].nonzero().squeeze(1) + left
        return cls((~alive[:left]).nonzero().squeeze(1)[: len(movers)], movers, left)

    def __call__(self, rows: Tensor, in_use: Tensor | None = None) -> Tensor:
        """`in_use` is a view of `rows` with all that is worth moving."""
        in_use = rows if in_use is None else in_use
        in_use[self.holes] = in_use[self.movers]
        return rows[: self.left]


class _History:
    """One layer's keys and values so far: [sentences, slots, 2 × width]."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._held: Tensor | None = None

    def __call__(self, new: Tensor) -> Tensor:
        start, self._used = self._used, self._used + new.shape[1]
        if self._held is None or self._used > self._held.shape[1]:
            larger = new.new_empty(len(new), max(self._capacity, 2 * self._used), new.shape[2])
            if self._held is not None:
                larger[:, :start] = self._held[:, :start]
            self._held = larger
        self._held[:, start : self._used] = new
        return self._held[:, : self._used]

    def compact(self, compaction: Compaction) -> None:
        assert self._held is not None
        self._held = compaction(self._held, self._held[:, : self._used])


class CachedDecoder:
    def __init__(self, model: Transformer, source: Rows, beam: int, never: Sequence[int]) -> None:
        self._model, self.device = model, source.tokens.device
        memory = model.encode(source)
        self._sources = [layer.read(memory) for layer in model.decoder.each]
        self._source_mask = Mask(source.segments.unsqueeze(1) > 0)
        self._histories = [_History(beam * (source.tokens.shape[1] + 4)) for _ in model.decoder.each]
        self._output_bias = memory.new_full(model.projection.shape[:1], -torch.inf)
        self._output_bias[: model.shape.target_pieces] = 0 if model.output_bias is None else model.output_bias
        self._output_bias[list(never)] = -torch.inf

    def step(self, tokens: Tensor, positions: Tensor, ancestors: Tensor) -> Tensor:
        """[sentences, queries] tokens to the logits of the next: [sentences, queries, pieces].

        `ancestors` is [sentences, queries, slots]: which earlier queries, and these, each descends from.
        """
        model, mask = self._model, Mask(ancestors)
        residual = model.embed("target", tokens, positions, longest=ancestors.shape[2])
        for layer, source, history in zip(model.decoder.each, self._sources, self._histories, strict=True):
            residual = layer.forward(residual, mask, NO_DROPOUT, source, self._source_mask, history)
        return products.linear(model.decoder.output(residual), model.projection, self._output_bias)

    def compact(self, compaction: Compaction) -> None:
        self._sources = list(map(compaction, self._sources))
        self._source_mask = Mask(compaction(self._source_mask.visible))
        for history in self._histories:
            history.compact(compaction)
