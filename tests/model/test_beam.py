from itertools import chain
from operator import mul

import pytest
import torch
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Reference

from forebear.corpus.subwords import END
from forebear.model.beam import beam_search
from forebear.model.cache import CachedDecoder
from forebear.model.fusion import fusion_of, in_force
from forebear.model.greedy import greedy_search
from forebear.model.rows import padded

CPU = torch.device("cpu")
NEVER = [0, 1, 3]


@torch.no_grad()
def uncached(references, source, limit, beam, penalty):
    """One sentence, a list of hypotheses, and the whole model run again for each token."""
    live, best = [(0.0, [])], (-torch.inf, None)
    for length in range(1, limit + 1):
        extended = []
        for score, ids in live:
            logits = torch.stack([reference.logits(source, [*ids, END])[-1] for reference in references])
            logits[:, NEVER] = -torch.inf
            for token, step in enumerate(logits.softmax(1).mean(0).log().tolist()):
                if ids or token != END:
                    extended.append((score + step, [*ids, token]))
        live = []
        for score, ids in sorted(extended, reverse=True)[:beam]:
            if ids[-1] == END or length == limit:
                best = max(best, (score / length**penalty, [token for token in ids if token != END]))
            else:
                live.append((score, ids))
        if not live or live[0][0] / (length + 1) ** penalty <= best[0]:
            break
    return best[1]


def eager_to_end(seed, pieces):
    """So that translations end at many different lengths, as a trained model's do."""
    network = toy.network(seed, target_pieces=pieces)
    network.target_embedding *= 0.3
    network.target_embedding[END] *= 3
    return network


@pytest.mark.parametrize(
    ("beam", "penalty", "models", "pieces"),
    [(1, 1.0, 1, 64), (4, 1.0, 1, 256), (3, 0.0, 1, 61), (3, 0.6, 2, 128)],
)
@pytest.mark.parametrize("kernels", ["torch", "numba"])
def test_cached_batched_search_equals_uncached(beam, penalty, models, pieces, kernels):
    networks = [eager_to_end(seed, pieces) for seed in range(models)]
    sources = toy.sentences(8, 1, longest=5)
    limits = [2 * len(source) + 4 for source in sources]
    with in_force(fusion_of(kernels, CPU)), torch.no_grad():
        decoders = [CachedDecoder(network, padded(sources, CPU), beam, NEVER) for network in networks]
        found = beam_search(decoders, limits, beam, penalty)
    references = list(map(Reference, networks))
    assert found == [uncached(references, *each, beam, penalty) for each in zip(sources, limits, strict=True)]
    assert len(set(map(len, found))) > 1


@pytest.mark.parametrize(("models", "tag", "count"), [(1, None, 1), (1, None, 150), (2, None, 6), (1, 9, 6)])
@pytest.mark.parametrize("pieces", [16, 64])
@pytest.mark.parametrize("kernels", ["torch", "numba"])
@torch.no_grad()
def test_greedy_search_equals_a_beam_of_1(models, tag, count, pieces, kernels):
    networks = [eager_to_end(seed, pieces) for seed in range(models)]
    sources = toy.sentences(count, 1, longest=9)
    limits = [9 * len(source) + 4 for source in sources]

    def decoders():
        return [CachedDecoder(network, padded(sources, CPU), 1, NEVER) for network in networks]

    with in_force(fusion_of(kernels, CPU)):
        assert greedy_search(decoders(), limits, tag) == beam_search(decoders(), limits, 1, 1.0, tag)


class Reciter:
    """A decoder that knows each sentence by heart, and says 15 unless it is shown exactly the start of it."""

    device = CPU

    def __init__(self, sentences):
        self.scripts = torch.tensor([[END, *each, END] + [14] * (300 - len(each)) for each in sentences])
        self.wrong, self.steps = torch.empty(len(sentences), 0, dtype=torch.bool), 0

    def step(self, tokens, positions, ancestors):
        self.steps += 1
        self.wrong = torch.cat([self.wrong, tokens != self.scripts.gather(1, positions)], dim=1)
        lost = (ancestors & self.wrong.unsqueeze(1)).any(2) | (ancestors.sum(2) != positions + 1)
        return torch.eye(16)[self.scripts.gather(1, positions + 1).masked_fill(lost, 15)]

    def compact(self, compaction):
        self.scripts, self.wrong = compaction(self.scripts), compaction(self.wrong)


PHRASES = st.lists(st.integers(4, 7), min_size=1, max_size=4)
STUTTERS = st.lists(st.builds(mul, PHRASES, st.integers(1, 12)), min_size=1, max_size=3)


@given(st.lists(st.tuples(STUTTERS, st.integers(1, 150)), min_size=1, max_size=12))
@settings(deadline=None)
def test_guessing_at_loops_changes_no_translation(cases):
    sentences, limits = [list(chain(*stutters)) for stutters, _ in cases], [limit for _, limit in cases]
    wanted = [sentence[:limit] for sentence, limit in zip(sentences, limits, strict=True)]
    assert greedy_search([Reciter(sentences)], limits) == wanted


def test_sentences_that_loop_take_few_steps():
    decoder = Reciter([[4, 5, 6] * 80, [7, 8] + [9] * 200, [4, 5, 6, 7]])
    assert list(map(len, greedy_search([decoder], [200, 190, 30]))) == [200, 190, 4]
    assert decoder.steps < 35
