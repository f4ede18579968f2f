"""Batched greedy decoding, which finds what a beam of 1 does in fewer and cheaper steps.

Weak models repeat themselves until the length limit, and one such sentence keeps its batch going.
So once few are left, a step also reads a guess at how each loop goes on, and keeps as much of it as
the model agrees with.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..corpus.subwords import END, PAD
from .beam import constrain, mean_log_probabilities
from .cache import CachedDecoder, Compaction
from .rows import Integers

Flags = NDArray[np.bool_]
_MOST_GUESSES = 7
# Guesses are nearly free only while a step's time goes to Python.
_MOST_TOKENS_A_STEP = {"cpu": 32, "cuda": 256}


def greedy_search(
    decoders: Sequence[CachedDecoder], limits: Sequence[int], tag: int | None = None
) -> list[list[int]]:
    """Takes and returns what `beam_search` does."""
    count, device, most = len(limits), decoders[0].device, np.array(limits)
    # Each sentence opens with the start mark, and has room for guesses beyond its limit.
    found, lengths = np.full((count, 1 + max(limits) + _MOST_GUESSES), END), np.zeros_like(most)
    sentences, alive = np.arange(count), np.ones(count, np.bool_)
    right_slots = np.empty((count, 0), np.bool_)
    while alive.any():
        if left := Compaction.rows_worth_keeping(int(alive.sum()), len(alive), device):
            compaction = Compaction.keeping(torch.from_numpy(alive).to(device), left)
            kept = compaction(torch.arange(len(alive), device=device)).tolist()
            sentences, alive, right_slots = sentences[kept], alive[kept], right_slots[kept]
            for decoder in decoders:
                decoder.compact(compaction)

        affordable = min(_MOST_GUESSES, _MOST_TOKENS_A_STEP[device.type] // len(sentences) - 1)
        texts = (found[sentence, : 1 + lengths[sentence]] for sentence in sentences[alive])
        guesses = _guesses(texts, alive, max(0, affordable))
        ahead = np.arange(1 + guesses.shape[1])
        read = np.column_stack([found[sentences, lengths[sentences]], guesses])
        positions = lengths[sentences, None] + ahead
        inputs = [
            torch.from_numpy(each).to(device) for each in (read, positions, _ancestors(right_slots, ahead))
        ]
        tokens = _likeliest([decoder.step(*inputs) for decoder in decoders], 1 + right_slots.shape[1], tag)

        right = 1 + (tokens[:, :-1] == guesses).cumprod(axis=1).sum(axis=1)
        right_slots = np.hstack([right_slots, ahead < right[:, None]])
        found[sentences[alive, None], positions[alive] + 1] = tokens[alive]
        lengths[sentences] += right * alive
        alive &= (found[sentences, lengths[sentences]] != END) & (lengths[sentences] < most[sentences])
    return [
        [token for token in ids[1 : 1 + length].tolist() if token not in (END, tag)]
        for ids, length in zip(found, np.minimum(lengths, most), strict=True)
    ]


def _guesses(texts: Iterable[Integers], alive: Flags, count: int) -> Integers:
    """[rows, count or 0]: what followed a text's last two tokens before. Padding stands for no guess."""
    guesses = np.full((len(alive), count), PAD)
    for row, ids in zip(np.flatnonzero(alive), texts, strict=True) if count else ():
        (before,) = np.nonzero((ids[:-2] == ids[-2:-1]) & (ids[1:-1] == ids[-1]))
        if len(before):
            guesses[row] = np.resize(ids[before[-1] + 2 :], count)
    return guesses if (guesses != PAD).any() else guesses[:, :0]


def _ancestors(right_slots: Flags, ahead: Integers) -> Flags:
    rows, slots = right_slots.shape
    visible = np.empty((rows, len(ahead), slots + len(ahead)), np.bool_)
    visible[..., :slots], visible[..., slots:] = right_slots[:, None], ahead <= ahead[:, None]
    return visible


def _likeliest(logits: Sequence[Tensor], length: int, tag: int | None) -> Integers:
    merits = logits[0] if len(logits) == 1 else mean_log_probabilities(logits)
    constrain(merits, length, tag)
    # On a CPU, only NumPy's argmax runs as vectors.
    tokens: Integers = merits.argmax(-1).cpu().numpy() if merits.is_cuda else merits.numpy().argmax(-1)
    return tokens
