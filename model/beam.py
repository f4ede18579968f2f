"""Batched beam search. A beam of 1 is greedy decoding."""

from collections.abc import Sequence
from math import ceil, log

import torch
from torch import Tensor

from ..corpus.subwords import END
from .cache import CachedDecoder, Compaction
from .transformer import PIECE_BLOCK

# oneDNN builds a kernel for each number of rows that it meets, so the batch shrinks in steps.
_SIZE_STEP = 4
# A GPU takes longer to launch the copies than to carry a few finished sentences along.
_SHRINKS_TO = {"cpu": 1.0, "cuda": 0.7}


def beam_search(
    decoders: Sequence[CachedDecoder],
    limits: Tensor,
    beam: int,
    length_penalty: float,
    tag: int | None = None,
) -> list[list[int]]:
    """The best translation of each sentence, without its end mark. Several decoders are an ensemble.

    A translation scores its log-probability over its length to the power `length_penalty`, and holds at
    most its sentence's limit of tokens. A sentence is done when no live beam could beat its best finished
    translation by ending next, at no cost. A `tag` is forced as the first token.
    """
    count, device, limits = len(limits), limits.device, limits.clone()
    found = torch.full((count, int(limits.max())), END, device=device)
    sentences = torch.arange(count, device=device)
    prefixes = torch.full((count, 1, 1), END, device=device)
    ancestors = torch.ones(count, 1, 1, dtype=torch.bool, device=device)
    scores = torch.zeros(count, 1, device=device)
    best = torch.full((count,), -torch.inf, device=device)
    itself = torch.eye(beam, dtype=torch.bool, device=device)

    for length in range(1, found.shape[1] + 1):
        log_probabilities = _mean([d.step(prefixes[:, :, -1], length - 1, ancestors) for d in decoders])
        if length == 1 and tag is not None:
            log_probabilities.fill_(-torch.inf)[..., tag] = 0
        elif length == 1 + (tag is not None):
            log_probabilities[..., END] = -torch.inf
        scores, parents, tokens = _best_extensions(scores, log_probabilities, beam)
        rows = torch.arange(len(sentences), device=device).unsqueeze(1)
        prefixes = torch.cat([prefixes[rows, parents], tokens.unsqueeze(2)], dim=2)
        ancestors = torch.cat([ancestors[rows, parents], itself.expand(len(rows), -1, -1)], dim=2)

        ended = (tokens == END) | (limits <= length).unsqueeze(1)
        candidate, which = (scores / length**length_penalty).masked_fill(~ended, -torch.inf).max(dim=1)
        leader, so_far = prefixes[rows[:, 0], which, 1:], found[sentences, :length]
        found[sentences, :length] = torch.where((candidate > best).unsqueeze(1), leader, so_far)
        best = torch.maximum(best, candidate)

        scores = scores.masked_fill(ended, -torch.inf)
        alive = scores.amax(dim=1) / (length + 1) ** length_penalty > best
        # A finished sentence may stay in the batch for a while, but its result must not depend on that.
        scores = scores.masked_fill(~alive.unsqueeze(1), -torch.inf)
        left = _SIZE_STEP * ceil(int(alive.sum()) / _SIZE_STEP)
        if not left:
            break
        if left < _SHRINKS_TO[device.type] * len(sentences):
            compaction = Compaction.keeping(alive, left)
            state = (sentences, prefixes, ancestors, scores, best, limits)
            sentences, prefixes, ancestors, scores, best, limits = map(compaction, state)
            for decoder in decoders:
                decoder.compact(compaction)
    return [[token for token in ids if token not in (END, tag)] for ids in found[:, :length].tolist()]


def _mean(logits: Sequence[Tensor]) -> Tensor:
    """The logarithm of the models' mean probability. A CPU's logits are float32, and are overwritten."""
    each = [
        torch.log_softmax(one, -1, out=one) if one.is_cpu else one.log_softmax(-1, dtype=torch.float32)
        for one in logits
    ]
    return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - log(len(each))


def _best_extensions(scores: Tensor, log_probabilities: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each sentence's best scores, with the beams that they extend and the tokens: [sentences, beam]."""
    count, _, pieces = log_probabilities.shape
    block = PIECE_BLOCK if pieces % PIECE_BLOCK == 0 and pieces >= PIECE_BLOCK * beam else 1
    # The k best lie in the k blocks with the highest maxima, and maxima are far cheaper than top-k.
    blocks, ids = (
        _in_blocks(each, block) for each in (log_probabilities, torch.arange(pieces, device=scores.device))
    )
    chosen = (blocks.amax(dim=2) + scores.unsqueeze(2)).flatten(1).topk(beam).indices
    rows = torch.arange(count, device=scores.device).unsqueeze(1)
    parents, places = chosen // (pieces // block), chosen % (pieces // block)
    candidates = blocks[rows, parents, :, places] + scores.gather(1, parents).unsqueeze(2)
    scores, within = candidates.flatten(1).topk(beam)
    which = within // block
    return scores, parents.gather(1, which), ids[within % block, places.gather(1, which)]


def _in_blocks(values: Tensor, block: int) -> Tensor:
    """[..., block, blocks]. A CPU finds the maximum of neighbours fastest, and a GPU that of a column."""
    rest = values.shape[:-1]
    return values.view(*rest, block, -1) if values.is_cuda else values.view(*rest, -1, block).mT
