"""Batched beam search. A beam of 1 is greedy decoding."""

from collections.abc import Sequence
from math import ceil, log

import torch
from torch import Tensor

from ..corpus.subwords import END
from .cache import CachedDecoder, Compaction

_BLOCK = 32
# oneDNN builds a kernel for each number of rows that it meets, so the batch shrinks in steps.
_SIZE_STEP = 4


def beam_search(
    decoders: Sequence[CachedDecoder], limits: Tensor, beam: int, length_penalty: float
) -> list[list[int]]:
    """The best translation of each sentence, without its end mark. Several decoders are an ensemble.

    A translation scores its log-probability over its length to the power `length_penalty`, and holds at
    most its sentence's limit of tokens. A sentence is done when no live beam could beat its best finished
    translation by ending next, at no cost.
    """
    count, device, limits = len(limits), limits.device, limits.clone()
    results: list[list[int]] = [[] for _ in range(count)]
    sentences = torch.arange(count, device=device)
    prefixes = torch.full((count, 1, 1), END, device=device)
    ancestors = torch.ones(count, 1, 1, dtype=torch.bool, device=device)
    scores = torch.zeros(count, 1, device=device)
    best = torch.full((count,), -torch.inf, device=device)
    itself = torch.eye(beam, dtype=torch.bool, device=device)

    for length in range(1, int(limits.max()) + 1):
        log_probabilities = _mean([d.step(prefixes[:, :, -1], length - 1, ancestors) for d in decoders])
        if length == 1:
            log_probabilities[..., END] = -torch.inf
        scores, parents, tokens = _best_extensions(scores, log_probabilities, beam)
        rows = torch.arange(len(sentences), device=device).unsqueeze(1)
        prefixes = torch.cat([prefixes[rows, parents], tokens.unsqueeze(2)], dim=2)
        ancestors = torch.cat([ancestors[rows, parents], itself.expand(len(rows), -1, -1)], dim=2)

        ended = (tokens == END) | (limits <= length).unsqueeze(1)
        candidate, which = (scores / length**length_penalty).masked_fill(~ended, -torch.inf).max(dim=1)
        (improved,) = (candidate > best).nonzero(as_tuple=True)
        for sentence, ids in zip(
            sentences[improved].tolist(), prefixes[improved, which[improved]].tolist(), strict=True
        ):
            results[sentence] = [token for token in ids if token != END]
        best = torch.maximum(best, candidate)

        scores = scores.masked_fill(ended, -torch.inf)
        alive = scores.amax(dim=1) / (length + 1) ** length_penalty > best
        # A finished sentence may stay in the batch for a while, but its result must not depend on that.
        scores = scores.masked_fill(~alive.unsqueeze(1), -torch.inf)
        left = _SIZE_STEP * ceil(int(alive.sum()) / _SIZE_STEP)
        if not left:
            break
        if left < len(sentences):
            compaction = Compaction.keeping(alive, left)
            state = (sentences, prefixes, ancestors, scores, best, limits)
            sentences, prefixes, ancestors, scores, best, limits = map(compaction, state)
            for decoder in decoders:
                decoder.compact(compaction)
    return results


def _mean(logits: Sequence[Tensor]) -> Tensor:
    """The logarithm of the models' mean probability."""
    each = [one.log_softmax(-1, dtype=torch.float32) for one in logits]
    return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - log(len(each))


def _best_extensions(scores: Tensor, log_probabilities: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each sentence's best scores, with the beams that they extend and the tokens: [sentences, beam]."""
    count, beams, pieces = log_probabilities.shape
    block = _BLOCK if pieces % _BLOCK == 0 and pieces >= _BLOCK * beam else 1
    # The k best lie in the k blocks with the highest maxima, and maxima are far cheaper than top-k.
    blocks = log_probabilities.view(count, beams, -1, block)
    chosen = (blocks.amax(dim=3) + scores.unsqueeze(2)).flatten(1).topk(beam).indices
    rows = torch.arange(count, device=scores.device).unsqueeze(1)
    candidates = blocks.flatten(1, 2)[rows, chosen] + scores[rows, chosen // (pieces // block)].unsqueeze(2)
    scores, within = candidates.flatten(1).topk(beam)
    index = chosen[rows, within // block] * block + within % block
    return scores, index // pieces, index % pieces
