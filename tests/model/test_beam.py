import pytest
import torch
import toy
from reference import Reference

from forebear.corpus.subwords import END
from forebear.model.beam import beam_search
from forebear.model.cache import CachedDecoder
from forebear.model.fusion import fusion_of, in_force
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
        found = beam_search(decoders, torch.tensor(limits), beam, penalty)
    references = list(map(Reference, networks))
    assert found == [uncached(references, *each, beam, penalty) for each in zip(sources, limits, strict=True)]
    assert len(set(map(len, found))) > 1
