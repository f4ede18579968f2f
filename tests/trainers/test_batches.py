from collections import Counter
from itertools import islice

import numpy as np
import pytest

from forebear.corpus.subwords import END
from forebear.trainers.batches import Mixture
from forebear.trainers.sentences import Sentences


def corpus(pairs, first_id, seed=0, outliers=0):
    """Every token of pair n is first_id + n, so a batch shows which pairs it holds."""
    random = np.random.default_rng(seed)
    targets = 2 + random.poisson(8, pairs)
    targets[:outliers] = 150
    columns = {"source": np.maximum(2, targets + random.integers(-2, 5, pairs)), "target": targets}

    def sentences(lengths):
        ids = np.repeat(np.arange(pairs) + first_id, lengths).astype(np.int32)
        ids[np.cumsum(lengths) - 1] = END
        return Sentences(ids, np.concatenate([[0], np.cumsum(lengths)]))

    return {name: sentences(lengths) for name, lengths in columns.items()}


def pairs_in(batch, column="target"):
    tokens, _, positions, segments = batch.columns[column]
    first = (positions == 0) & (segments > 0)
    return list(zip(first.nonzero()[0], segments[first], tokens[first], strict=True))


@pytest.mark.parametrize("batch_tokens", [16, 256, 1024])
def test_every_pair_is_seen_equally_often_whole_and_beside_its_translation(batch_tokens):
    mixture = Mixture([corpus(1000, 10, outliers=3)], [1], batch_tokens, seed=1)
    batches = list(islice(mixture, mixture.steps_for(6)))
    assert all(pairs_in(batch, "source") == pairs_in(batch) for batch in batches)
    seen = Counter(pair for batch in batches for *_, pair in pairs_in(batch))
    assert len(seen) == 1000
    assert 4 <= min(seen.values()) <= max(seen.values()) <= 7
    assert max(batch.columns["target"][2].max() for batch in batches) == 149
    assert len({batch.columns["target"].shape for batch in batches}) == 2


def test_batches_are_nearly_full():
    batches = list(islice(Mixture([corpus(5000, 10)], [1], 1024, seed=1), 100))
    assert 0.95 * 1024 < np.mean([batch.target_tokens for batch in batches]) <= 1024


def test_shares_hold_whatever_the_sizes():
    batches = islice(Mixture([corpus(3000, 10), corpus(7, 9000)], [0.25, 0.75], 512, seed=1), 460)
    assert np.mean([pair >= 9000 for batch in batches for *_, pair in pairs_in(batch)]) == pytest.approx(
        0.75, abs=0.02
    )


def test_a_corpus_smaller_than_a_batch_still_fills_it():
    assert next(iter(Mixture([corpus(1, 10)], [1], 512, seed=1))).target_tokens > 400


def test_the_seed_alone_decides_the_order():
    def first(seed):
        return pairs_in(next(iter(Mixture([corpus(500, 10)], [1], 256, seed))))

    assert first(1) == first(1) != first(2)
