"""Carrying a donor's weights, or any numbers of the same shape, into a model with other vocabularies."""

from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from ..corpus.subwords import WORD_START, Subwords
from .saved import Model
from .transformer import Weights


def carry_over(
    values: Weights,
    donor: Model,
    into: Weights,
    heir: Model,
    *,
    skip_side: str | None = None,
) -> None:
    """Write `values`, laid out like the donor's weights, over those of `into` that the heir inherits.

    Layers match by name. An embedding row follows its piece, which is looked for on the same side of the
    donor first. So does an output bias.
    """
    for name in values.keys() & into.keys():
        if not name.endswith(("embedding", "output_bias")):
            into[name].copy_(values[name])
    shape = donor.network.shape
    # A language model has only one side to give.
    sides = [s for s, depth in (("source", shape.encoder_layers), ("target", shape.decoder_layers)) if depth]
    for side in sides:
        if side == skip_side or f"{side}_embedding" not in into:
            continue
        table, pieces = into[f"{side}_embedding"], heir.subwords(side).pieces
        for origin in sorted(sides, key=lambda origin: origin == side):
            known = _rows_by_piece(donor.subwords(origin))
            rows = [row for row, piece in enumerate(pieces) if piece in known]
            table[rows] = _table(values, origin)[[known[pieces[row]] for row in rows]].to(table)
            if side == origin == "target" and "output_bias" in into:
                into["output_bias"][rows] = values["output_bias"][[known[pieces[row]] for row in rows]]


def _table(weights: Weights, side: str) -> Tensor:
    return weights.get(f"{side}_embedding", weights["target_embedding"])


def _rows_by_piece(subwords: Subwords) -> dict[str, int]:
    return {piece: row for row, piece in enumerate(subwords.pieces)}


def compose_rows(donor: Model, heir: Model) -> None:
    """Start each piece that the donor lacks at the mean of the donor's pieces that spell it."""
    for side in ("source", "target"):
        known, table = _rows_by_piece(donor.subwords(side)), heir.network.table(side)
        spellings = {
            row: spelling
            for row, piece in enumerate(heir.subwords(side).pieces)
            if piece not in known and (spelling := _spell(piece, known))
        }
        if spellings:
            rows = torch.tensor(
                [row for spelling in spellings.values() for row in spelling], device=table.device
            )
            starts = torch.tensor([0, *accumulate(map(len, spellings.values()))][:-1], device=table.device)
            table[list(spellings)] = functional.embedding_bag(
                rows, donor.network.table(side), starts, mode="mean"
            )


def _spell(piece: str, known: dict[str, int]) -> list[int]:
    """The rows of the longest known pieces, from left to right. Unknown letters are passed over."""
    rows, start = [], 0
    while start < len(piece):
        end = next((end for end in range(len(piece), start, -1) if piece[start:end] in known), None)
        if end and piece[start:end] != WORD_START:
            rows.append(known[piece[start:end]])
        start = end or start + 1
    return rows
