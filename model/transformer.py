"""One Transformer for training and decoding, in the layouts of our own models, M2M100 and Marian."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..corpus.subwords import PAD
from . import kernels, products
from .architecture import NO_DROPOUT, Architecture, Dropouts
from .attention import Mask
from .hardware import decoding_dtype

PIECE_BLOCK = 32
"""Decoding rounds the vocabulary up to a multiple of this, and searches it block by block."""
Weights = dict[str, Tensor]
Remember = Callable[[Tensor], Tensor]
"""A decoding cache: takes the newest keys and values, and returns all so far."""
_ACTIVATIONS: Mapping[str, Callable[[Tensor], Tensor]] = {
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


class Residual(NamedTuple):
    """A sum left for the next norm, so that one kernel does both. Each is [rows, positions, width]."""

    states: Tensor
    update: Tensor | None = None


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, inputs: Tensor, *, relu: bool = False) -> Tensor:
        return products.linear(inputs, self.weight, self.bias, relu=relu)


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, residual: Residual, dropouts: Dropouts) -> tuple[Tensor, Tensor]:
        """The sum, and its norm."""
        return kernels.add_and_norm(*residual, dropouts.residual, self.weight, self.bias)


class Layer(nn.Module):
    def __init__(self, shape: Architecture, *, crosses: bool) -> None:
        super().__init__()
        width = shape.width
        self.heads, self.pre_norm, self.activation = (
            shape.heads,
            shape.pre_norm,
            shape.activation,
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

    def read(self, memory: Tensor) -> Tensor:
        """The keys and values that cross-attention needs of the encoder's output."""
        return self.cross_key_value.forward(memory)

    def forward(
        self,
        residual: Residual,
        mask: Mask,
        dropouts: Dropouts,
        source: Tensor | None = None,
        source_mask: Mask | None = None,
        remember: Remember | None = None,
    ) -> Residual:
        """With no source, cross-attention is skipped."""
        states, inputs = self._enter(residual, self.self_norm, dropouts)
        queries, memory = self.self_query_key_value.forward(inputs), None
        if remember:
            queries, newest = queries.tensor_split(inputs.shape[2:], dim=2)
            memory = remember(newest)
        mixed = kernels.attend(queries, memory, self.heads, mask, dropouts.attention)
        residual = self._leave(states, self.self_output.forward(mixed), self.self_norm, dropouts)

        if source_mask:
            states, inputs = self._enter(residual, self.cross_norm, dropouts)
            queries = self.cross_query.forward(inputs)
            mixed = kernels.attend(queries, source, self.heads, source_mask, dropouts.attention)
            residual = self._leave(states, self.cross_output.forward(mixed), self.cross_norm, dropouts)

        states, inputs = self._enter(residual, self.feed_norm, dropouts)
        inner = self.feed_in.forward(inputs, relu=self.activation == "relu")
        inner = inner if self.activation == "relu" else _ACTIVATIONS[self.activation](inner)
        update = self.feed_out.forward(kernels.dropout(inner, dropouts.activation))
        return self._leave(states, update, self.feed_norm, dropouts)

    def _enter(self, residual: Residual, norm: Norm, dropouts: Dropouts) -> tuple[Tensor, Tensor]:
        """The states to add to, and the input of the block."""
        return norm.forward(residual, dropouts) if self.pre_norm else (residual.states, residual.states)

    def _leave(self, states: Tensor, update: Tensor, norm: Norm, dropouts: Dropouts) -> Residual:
        residual = Residual(states, update)
        return residual if self.pre_norm else Residual(norm.forward(residual, dropouts)[1])


class Stack(nn.Module):
    def __init__(self, shape: Architecture, depth: int, *, crosses: bool) -> None:
        super().__init__()
        self.each: Sequence[Layer] = [Layer(shape, crosses=crosses) for _ in range(depth)]
        self.layers = nn.ModuleList(self.each)
        self.norm = Norm(shape.width) if shape.pre_norm and depth else None

    def output(self, residual: Residual, dropouts: Dropouts = NO_DROPOUT) -> Tensor:
        return self.norm.forward(residual, dropouts)[1] if self.norm else residual.states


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
        self._decoding_projection: Tensor | None = None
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

    def in_dtype(self, dtype: torch.dtype) -> "Transformer":
        """Another model, on the same weights if they are in it already."""
        return self.from_weights(
            self.shape, {name: each.to(dtype) for name, each in self.state_dict().items()}
        )

    def for_decoding(self) -> "Transformer":
        """A copy on the present weights that decodes faster, and can't be trained or saved."""
        copy = self.in_dtype(decoding_dtype(self.target_embedding.device))
        for module in copy.modules():
            if isinstance(module, Linear):
                module.weight = nn.Parameter(products.packed(module.weight), requires_grad=False)
        table, spare = copy.target_embedding.detach(), -self.shape.target_pieces % PIECE_BLOCK
        copy._decoding_projection = products.packed(
            functional.pad(table, (0, 0, 0, spare)) if spare else table
        )
        return copy

    @property
    def projection(self) -> Tensor:
        """It may have spare rows at its end."""
        return self.target_embedding if self._decoding_projection is None else self._decoding_projection

    def table(self, side: str) -> Tensor:
        return (
            self.target_embedding
            if side == "target" or self.source_embedding is None
            else self.source_embedding
        )

    def embed(
        self, side: str, tokens: Tensor, positions: Tensor, longest: int, rate: float = 0.0
    ) -> Residual:
        table, shape = self.table(side), self.shape
        waves = sinusoids(1 << longest.bit_length(), shape.width, shape.sinusoids, table.dtype, table.device)
        scale = shape.width**0.5 if shape.scale_embeddings else 1.0
        if side == "target" and shape.starts_from_pad:
            tokens = tokens.masked_fill(positions == 0, PAD)
        states = torch.add(
            functional.embedding(positions, waves), products.embedding(tokens, table), alpha=scale
        )
        return Residual(kernels.dropout(states, rate))

    def encode(self, source: Rows, dropouts: Dropouts = NO_DROPOUT) -> Tensor:
        residual = self.embed(
            "source", source.tokens, source.positions, source.tokens.shape[1], dropouts.residual
        )
        mask = Mask(_same_sentence(source, source))
        for layer in self.encoder.each:
            residual = layer.forward(residual, mask, dropouts)
        return self.encoder.output(residual, dropouts)

    def decode(self, target: Rows, memory: Tensor, source: Rows, dropouts: Dropouts = NO_DROPOUT) -> Tensor:
        """The states that predict `target.tokens`, teacher-forced: [rows, positions, width]."""
        residual, mask = self._left_to_right("target", target, dropouts)
        source_mask = Mask(_same_sentence(target, source))
        for layer in self.decoder.each:
            residual = layer.forward(residual, mask, dropouts, layer.read(memory), source_mask)
        return self.decoder.output(residual, dropouts)

    def continue_text(self, side: str, text: Rows, depth: int, dropouts: Dropouts = NO_DROPOUT) -> Tensor:
        """The states that predict `text.tokens`, using one side's lowest layers as a language model."""
        stack = self.encoder if side == "source" else self.decoder
        residual, mask = self._left_to_right(side, text, dropouts)
        for layer in stack.each[:depth]:
            residual = layer.forward(residual, mask, dropouts)
        return stack.output(residual, dropouts)

    def _left_to_right(self, side: str, text: Rows, dropouts: Dropouts) -> tuple[Residual, Mask]:
        residual = self.embed(side, text.previous, text.positions, text.tokens.shape[1], dropouts.residual)
        return residual, Mask(_same_sentence(text, text).tril())


def _same_sentence(queries: Rows, keys: Rows) -> Tensor:
    return queries.segments.unsqueeze(2) == keys.segments.unsqueeze(1)


@cache
def sinusoids(length: int, width: int, style: str, dtype: torch.dtype, device: torch.device) -> Tensor:
    half = width // 2
    offset, span = (2, half - 1) if style == "m2m100" else (0, half)
    rates = 10000 ** -(torch.arange(half, dtype=torch.float64) / span)
    angles = torch.arange(offset, length + offset).unsqueeze(1) * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1).to(device, dtype)
