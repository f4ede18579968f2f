"""Batched greedy decoding, which finds what a beam of 1 does in fewer and cheaper steps.

Weak models repeat themselves until the length limit, and one such sentence keeps its batch going.
So once all that are left repeat, a step also reads their likely next tokens, and keeps those that
the model agrees with.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..corpus.subwords import END
from .beam import constrain, mean_log_probabilities
from .cache import CachedDecoder, Compaction
from .rows import Integers

_MOST_GUESSES = 15
# Guesses are nearly free only while a step's time goes to Python.
_MOST_TOKENS_A_STEP = 128


def greedy_search(
    decoders: Sequence[CachedDecoder], limits: Sequence[int], tag: int | None = None
) -> list[list[int]]:
    """Takes and returns what `beam_search` does."""
    device, most = decoders[0].device, np.array(limits)
    # Each row opens with the start mark, and has room for guesses beyond the limit.
    found = np.full((len(limits), 1 + max(limits) + _MOST_GUESSES), END)
    sentences, alive, length = np.arange(len(limits)), np.ones(len(limits), dtype=np.bool_), 0
    while alive.any():
        if left := Compaction.rows_worth_keeping(int(alive.sum()), len(alive), device):
            compaction = Compaction.keeping(torch.from_numpy(alive).to(device), left)
            kept = compaction(torch.arange(len(alive), device=device)).tolist()
            sentences, alive = sentences[kept], alive[kept]
            for decoder in decoders:
                decoder.compact(compaction)

        so_far = found[sentences, : length + 1]
        guesses = _guesses(so_far, alive)
        read = torch.from_numpy(np.hstack([so_far[:, -1:], guesses])).to(device)
        tokens = _likeliest([decoder.read_on(read, length) for decoder in decoders], length + 1, tag)
        right = 1 + int((tokens[:, :-1] == guesses)[alive].all(axis=0).cumprod().sum())
        found[sentences[alive], length + 1 : length + 1 + right] = tokens[alive, :right]
        length += right
        alive &= (tokens[:, right - 1] != END) & (most[sentences] > length)
    rows = found[:, 1 : length + 1].tolist()
    return [
        [token for token in ids[:limit] if token not in (END, tag)]
        for ids, limit in zip(rows, limits, strict=True)
    ]


def _guesses(so_far: Integers, alive: NDArray[np.bool_]) -> Integers:
    """[rows, guesses]: what followed each row's last two tokens before. Empty unless all rows repeat them."""
    count = min(_MOST_GUESSES, _MOST_TOKENS_A_STEP // len(so_far) - 1)
    if count < 1:
        return so_far[:, :0]
    guesses = np.full((len(so_far), count), END)
    for row in np.flatnonzero(alive):
        ids = so_far[row]
        (before,) = np.nonzero((ids[:-2] == ids[-2:-1]) & (ids[1:-1] == ids[-1]))
        if not len(before):
            return so_far[:, :0]
        guesses[row] = np.resize(ids[before[-1] + 2 :], count)
    return guesses


def _likeliest(logits: Sequence[Tensor], length: int, tag: int | None) -> Integers:
    merits = logits[0] if len(logits) == 1 else mean_log_probabilities(logits)
    constrain(merits, length, tag)
    # On a CPU, only NumPy's argmax runs as vectors.
    tokens: Integers = merits.argmax(-1).cpu().numpy() if merits.is_cuda else merits.numpy().argmax(-1)
    return tokens
