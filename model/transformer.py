"""One Transformer for training and decoding, in the layouts of our own models, M2M100 and Marian."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import kernels
from .architecture import NO_DROPOUT, Architecture, Dropouts

Weights = dict[str, Tensor]
KeysAndValues = tuple[Tensor, Tensor]
Remember = Callable[[Tensor, Tensor], KeysAndValues]
"""A decoding cache: takes the newest keys and values, and returns all so far."""
_ACTIVATIONS: Mapping[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "silu": functional.silu,
}


class Rows(NamedTuple):
    """Sentences packed side by side. Each tensor is [rows, width]."""

    tokens: Tensor
    """A sentence's ids, closed by the end mark."""
    previous: Tensor
    """The same ids one place later, opened by the start mark."""
    positions: Tensor
    segments: Tensor
    """The sentence's number in its row, from 1. Padding has 0."""


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return kernels.linear(inputs, self.weight, self.bias)


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, inputs: Tensor) -> Tensor:
        return kernels.layer_norm(inputs, self.weight, self.bias)


class Layer(nn.Module):
    def __init__(self, shape: Architecture, *, crosses: bool) -> None:
        super().__init__()
        width = shape.width
        self.heads, self.pre_norm, self.activation = (
            shape.heads,
            shape.pre_norm,
            _ACTIVATIONS[shape.activation],
        )
        self.self_norm = Norm(width)
        self.self_query_key_value = Linear(width, 3 * width)
        self.self_output = Linear(width, width)
        if crosses:
            self.cross_norm = Norm(width)
            self.cross_query = Linear(width, width)
            self.cross_key_value = Linear(width, 2 * width)
            self.cross_output = Linear(width, width)
        self.feed_norm = Norm(width)
        self.feed_in = Linear(width, shape.feed_forward)
        self.feed_out = Linear(shape.feed_forward, width)

    def read(self, memory: Tensor) -> KeysAndValues:
        """What cross-attention needs of the encoder's output."""
        key, value = self._split_heads(self.cross_key_value(memory), 2)
        return key, value

    def forward(
        self,
        states: Tensor,
        bias: Tensor,
        dropouts: Dropouts,
        source: KeysAndValues | None = None,
        source_bias: Tensor | None = None,
        remember: Remember | None = None,
    ) -> Tensor:
        """`states` is [rows, positions, width]. With no source, cross-attention is skipped."""
        query, key, value = self._split_heads(
            self.self_query_key_value(self._enter(states, self.self_norm)), 3
        )
        if remember:
            key, value = remember(key, value)
        update = self.self_output(_join_heads(kernels.attend(query, key, value, bias, dropouts.attention)))
        states = self._leave(states, update, self.self_norm, dropouts)

        if source is not None and source_bias is not None:
            (query,) = self._split_heads(self.cross_query(self._enter(states, self.cross_norm)), 1)
            update = self.cross_output(
                _join_heads(kernels.attend(query, *source, source_bias, dropouts.attention))
            )
            states = self._leave(states, update, self.cross_norm, dropouts)

        inner = self.activation(self.feed_in(self._enter(states, self.feed_norm)))
        update = self.feed_out(kernels.dropout(inner, dropouts.activation))
        return self._leave(states, update, self.feed_norm, dropouts)

    def _enter(self, states: Tensor, norm: Norm) -> Tensor:
        return norm.forward(states) if self.pre_norm else states

    def _leave(self, states: Tensor, update: Tensor, norm: Norm, dropouts: Dropouts) -> Tensor:
        states = kernels.add_with_dropout(states, update, dropouts.residual)
        return states if self.pre_norm else norm.forward(states)

    def _split_heads(self, states: Tensor, parts: int) -> tuple[Tensor, ...]:
        """[rows, positions, parts × width] to `parts` tensors of [rows, heads, positions, head width]."""
        heads = states.view(*states.shape[:2], parts, self.heads, -1).permute(2, 0, 3, 1, 4)
        return (heads if heads.is_cuda else heads.contiguous()).unbind()


def _join_heads(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)


class Stack(nn.Module):
    def __init__(self, shape: Architecture, depth: int, *, crosses: bool) -> None:
        super().__init__()
        self.each: Sequence[Layer] = [Layer(shape, crosses=crosses) for _ in range(depth)]
        self.layers = nn.ModuleList(self.each)
        self.norm = Norm(shape.width) if shape.pre_norm and depth else nn.Identity()


class Transformer(nn.Module):
    """Built with uninitialised matrices: use `random` or `from_weights`."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.target_embedding = nn.Parameter(torch.empty(shape.target_pieces, shape.width))
        self.source_embedding = (
            None if shape.tied else nn.Parameter(torch.empty(shape.source_pieces, shape.width))
        )
        self.output_bias = nn.Parameter(torch.zeros(shape.target_pieces)) if shape.output_bias else None
        self._packed_projection: Tensor | None = None
        self.encoder = Stack(shape, shape.encoder_layers, crosses=False)
        self.decoder = Stack(shape, shape.decoder_layers, crosses=shape.encoder_layers > 0)

    @classmethod
    def random(cls, shape: Architecture, seed: int) -> "Transformer":
        model, generator = cls(shape), torch.Generator().manual_seed(seed)
        for name, weight in model.named_parameters():
            if name.endswith("embedding"):
                nn.init.normal_(weight, std=shape.width**-0.5, generator=generator)
            elif weight.dim() == 2:
                nn.init.xavier_uniform_(weight, generator=generator)
        return model.requires_grad_(False)

    @classmethod
    def from_weights(cls, shape: Architecture, weights: Weights) -> "Transformer":
        """A model on these very tensors, not on copies."""
        model = cls(shape)
        model.load_state_dict(weights, assign=True)
        return model.requires_grad_(False)

    def for_decoding(self) -> "Transformer":
        """A copy on the present weights that decodes faster, and can't be trained or saved."""
        copy = Transformer.from_weights(self.shape, self.state_dict())
        for module in copy.modules():
            if isinstance(module, Linear):
                module.weight = nn.Parameter(kernels.packed(module.weight), requires_grad=False)
        copy._packed_projection = kernels.packed(self.target_embedding.detach())
        return copy

    @property
    def projection(self) -> Tensor:
        return self.target_embedding if self._packed_projection is None else self._packed_projection

    def table(self, side: str) -> Tensor:
        return (
            self.target_embedding
            if side == "target" or self.source_embedding is None
            else self.source_embedding
        )

    def embed(self, side: str, tokens: Tensor, positions: Tensor, longest: int, rate: float = 0.0) -> Tensor:
        table, shape = self.table(side), self.shape
        waves = sinusoids(1 << longest.bit_length(), shape.width, shape.sinusoids, table.dtype, table.device)
        scale = shape.width**0.5 if shape.scale_embeddings else 1.0
        states = torch.add(
            functional.embedding(positions, waves), functional.embedding(tokens, table), alpha=scale
        )
        return kernels.dropout(states, rate)

    def encode(self, source: Rows, dropouts: Dropouts = NO_DROPOUT) -> Tensor:
        states = self.embed(
            "source", source.tokens, source.positions, source.tokens.shape[1], dropouts.residual
        )
        bias = kernels.attention_bias(_same_sentence(source, source), states.dtype)
        for layer in self.encoder.each:
            states = layer(states, bias, dropouts)
        encoded: Tensor = self.encoder.norm(states)
        return encoded

    def decode(self, target: Rows, memory: Tensor, source: Rows, dropouts: Dropouts = NO_DROPOUT) -> Tensor:
        """The states that predict `target.tokens`, teacher-forced: [rows, positions, width]."""
        states, bias = self._left_to_right("target", target, dropouts)
        source_bias = kernels.attention_bias(_same_sentence(target, source), states.dtype)
        for layer in self.decoder.each:
            states = layer(states, bias, dropouts, layer.read(memory), source_bias)
        decoded: Tensor = self.decoder.norm(states)
        return decoded

    def continue_text(self, side: str, text: Rows, depth: int, dropouts: Dropouts = NO_DROPOUT) -> Tensor:
        """The states that predict `text.tokens`, using one side's lowest layers as a language model."""
        stack = self.encoder if side == "source" else self.decoder
        states, bias = self._left_to_right(side, text, dropouts)
        for layer in stack.each[:depth]:
            states = layer(states, bias, dropouts)
        continued: Tensor = stack.norm(states)
        return continued

    def _left_to_right(self, side: str, text: Rows, dropouts: Dropouts) -> tuple[Tensor, Tensor]:
        states = self.embed(side, text.previous, text.positions, text.tokens.shape[1], dropouts.residual)
        return states, kernels.attention_bias(_same_sentence(text, text).tril(), states.dtype)


def _same_sentence(queries: Rows, keys: Rows) -> Tensor:
    return queries.segments.unsqueeze(2) == keys.segments.unsqueeze(1)


@cache
def sinusoids(length: int, width: int, style: str, dtype: torch.dtype, device: torch.device) -> Tensor:
    half = width // 2
    offset, span = (2, half - 1) if style == "m2m100" else (0, half)
    rates = 10000 ** -(torch.arange(half, dtype=torch.float64) / span)
    angles = torch.arange(offset, length + offset).unsqueeze(1) * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1).to(device, dtype)
