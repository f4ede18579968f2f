"""Batched beam search."""

from collections.abc import Sequence
from math import log

import torch
from torch import Tensor

from ..corpus.subwords import END
from .cache import CachedDecoder, Compaction
from .this_thread import thread
from .transformer import PIECE_BLOCK


def beam_search(
    decoders: Sequence[CachedDecoder],
    limits: Sequence[int],
    beam: int,
    length_penalty: float,
    tag: int | None = None,
) -> list[list[int]]:
    """The best translation of each sentence, without its end mark. Several decoders are an ensemble.

    A translation scores its log-probability over its length to the power `length_penalty`, and holds at
    most its sentence's limit of tokens. A sentence is done when no live beam could beat its best finished
    translation by ending next, at no cost. A `tag` is forced as the first token.
    """
    count, device = len(limits), decoders[0].device
    found = torch.full((count, max(limits)), END, device=device)
    sentences, most = torch.arange(count, device=device), torch.tensor(limits, device=device)
    prefixes = torch.full((count, 1, 1), END, device=device)
    ancestors = torch.ones(count, 1, 1, dtype=torch.bool, device=device)
    scores = torch.zeros(count, 1, device=device)
    best = torch.full((count,), -torch.inf, device=device)
    itself = torch.eye(beam, dtype=torch.bool, device=device)

    for length in range(1, found.shape[1] + 1):
        tokens = prefixes[:, :, -1]
        positions = torch.full_like(tokens, length - 1)
        logits = [decoder.step(tokens, positions, ancestors) for decoder in decoders]
        scores, parents, tokens = _extend(scores, logits, beam, length, tag)
        rows = torch.arange(len(sentences), device=device).unsqueeze(1)
        prefixes = torch.cat([prefixes[rows, parents], tokens.unsqueeze(2)], dim=2)
        ancestors = torch.cat([ancestors[rows, parents], itself.expand(len(rows), -1, -1)], dim=2)

        ended = (tokens == END) | (most <= length).unsqueeze(1)
        candidate, which = (scores / length**length_penalty).masked_fill(~ended, -torch.inf).max(dim=1)
        leader, so_far = prefixes[rows[:, 0], which, 1:], found[sentences, :length]
        found[sentences, :length] = torch.where((candidate > best).unsqueeze(1), leader, so_far)
        best = torch.maximum(best, candidate)

        scores = scores.masked_fill(ended, -torch.inf)
        alive = scores.amax(dim=1) / (length + 1) ** length_penalty > best
        # A finished sentence may stay in the batch for a while, but its result must not depend on that.
        scores = scores.masked_fill(~alive.unsqueeze(1), -torch.inf)
        if not (living := int(alive.sum())):
            break
        if left := Compaction.rows_worth_keeping(living, len(sentences), device):
            compaction = Compaction.keeping(alive, left)
            state = (sentences, prefixes, ancestors, scores, best, most)
            sentences, prefixes, ancestors, scores, best, most = map(compaction, state)
            for decoder in decoders:
                decoder.compact(compaction)
    return [[token for token in ids if token not in (END, tag)] for ids in found[:, :length].tolist()]


def _extend(
    scores: Tensor, logits: Sequence[Tensor], beam: int, length: int, tag: int | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Each sentence's best scores, with the beams that they extend and the tokens: [sentences, beam]."""
    fusion = thread.fusion if length > _first_word(tag) and len(logits) == 1 else None
    if fusion and (extensions := fusion.best_extensions(scores, logits[0])):
        return extensions
    log_probabilities = mean_log_probabilities(logits)
    constrain(log_probabilities, length, tag)
    return _best_extensions(scores, log_probabilities, beam)


def constrain(merits: Tensor, length: int, tag: int | None) -> None:
    """A translation starts with its tag, if it has one, and isn't empty."""
    if length < _first_word(tag):
        merits.fill_(-torch.inf)[..., tag] = 0
    elif length == _first_word(tag):
        merits[..., END] = -torch.inf


def _first_word(tag: int | None) -> int:
    return 1 if tag is None else 2


def mean_log_probabilities(logits: Sequence[Tensor]) -> Tensor:
    """The logarithm of the models' mean probability. A CPU's logits are float32, and are overwritten."""
    each = [
        torch.log_softmax(one, -1, out=one) if one.is_cpu else one.log_softmax(-1, dtype=torch.float32)
        for one in logits
    ]
    return each[0] if len(each) == 1 else torch.stack(each).logsumexp(0) - log(len(each))


def _best_extensions(scores: Tensor, log_probabilities: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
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
