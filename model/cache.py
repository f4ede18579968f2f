"""Decoding one token at a time, with the keys and values of earlier ones kept.

A sentence is one row, and its beams are that row's query positions. All that its beams ever computed
stays where it was written, and a mask shows each beam its own ancestors. So reordering the beams
copies nothing, and the source's keys are held once, not once a beam.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import kernels
from .architecture import NO_DROPOUT
from .transformer import KeysAndValues, Rows, Transformer


class _History:
    """One layer's keys and values so far: [2, sentences, heads, slots, head width]."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._held: Tensor | None = None
        self._used = 0

    def __call__(self, key: Tensor, value: Tensor) -> KeysAndValues:
        start, end = self._used, self._used + key.shape[2]
        if self._held is None:
            self._held = key.new_empty(2, *key.shape[:2], max(self._capacity, end), key.shape[3])
        elif end > self._held.shape[3]:
            self._held = self._moved(self._held[..., :start, :], 2 * end)
        self._held[0, :, :, start:end] = key
        self._held[1, :, :, start:end] = value
        self._used = end
        return self._held[0, :, :, :end], self._held[1, :, :, :end]

    def keep(self, sentences: Tensor) -> None:
        assert self._held is not None
        self._held = self._moved(self._held[..., : self._used, :][:, sentences], self._held.shape[3])

    @staticmethod
    def _moved(used: Tensor, capacity: int) -> Tensor:
        held = used.new_empty(*used.shape[:3], capacity, used.shape[4])
        held[..., : used.shape[3], :] = used
        return held


class CachedDecoder:
    def __init__(self, model: Transformer, source: Rows, beam: int, never: Sequence[int]) -> None:
        self._model = model
        memory = model.encode(source)
        self._sources = [layer.read(memory) for layer in model.decoder.each]
        self._source_bias = kernels.attention_bias(source.segments.unsqueeze(1) > 0, memory.dtype)
        self._histories = [_History(beam * (source.tokens.shape[1] + 4)) for _ in model.decoder.each]
        self._output_bias = memory.new_zeros(model.shape.target_pieces)
        if model.output_bias is not None:
            self._output_bias += model.output_bias
        self._output_bias[list(never)] = -torch.inf

    def step(self, tokens: Tensor, position: int, ancestors: Tensor) -> Tensor:
        """[sentences, beams] tokens to the logits of the next: [sentences, beams, pieces].

        `ancestors` is [sentences, beams, slots]: which earlier queries, and these, each beam descends from.
        """
        model = self._model
        states = model.embed("target", tokens, torch.full_like(tokens, position), position + 1)
        bias = kernels.attention_bias(ancestors, states.dtype)
        for layer, source, history in zip(model.decoder.each, self._sources, self._histories, strict=True):
            states = layer.forward(states, bias, NO_DROPOUT, source, self._source_bias, history)
        return kernels.linear(model.decoder.norm(states), model.target_embedding, self._output_bias)

    def keep(self, sentences: Tensor) -> None:
        self._sources = [(key[sentences], value[sentences]) for key, value in self._sources]
        self._source_bias = self._source_bias[sentences]
        for history in self._histories:
            history.keep(sentences)
