import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import toy
from packed import batch_of

from forebear.model.numba_beam import best_extensions
from forebear.model.numba_kernels import exp, kernel, log, rounded, rows_of
from forebear.stages.kinds import CrossEntropy
from forebear.trainers.objective import Objective
from forebear.trainers.optimiser import Optimiser
from forebear.trainers.ranks import Ranks
from forebear.trainers.step import Step


def test_exp_and_log_are_as_precise_as_float32_needs():
    powers, values = np.linspace(-30, 0, 5000, dtype="f"), np.geomspace(1e-30, 4, 5000, dtype="f")
    np.testing.assert_allclose([exp(each) for each in powers], np.exp(powers.astype(float)), rtol=1e-6)
    np.testing.assert_allclose([log(each) for each in values], np.log(values.astype(float)), 2e-7, 2e-7)
    assert 0 < exp(np.float32(-np.inf)) < 1e-25
    assert np.isnan(exp(np.float32(np.nan)))


@kernel
def _shorten(values, stored):
    for at in range(values.shape[1]):
        stored[0, at] = rounded(values[0, at], stored)


def test_rounding_to_bfloat16_is_pytorchs():
    ties = [1 + 2**-8, 1 + 3 * 2**-8, torch.inf, -torch.inf, torch.nan]
    values = torch.cat([torch.randn(1000), torch.tensor(ties)])
    stored = torch.empty_like(values, dtype=torch.bfloat16)
    _shorten(None)(rows_of(values), rows_of(stored))
    torch.testing.assert_close(stored, values.bfloat16(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("broken", ["encoder.layers.0.self_query_key_value.bias", "decoder.norm.weight"])
def test_a_step_that_meets_nan_is_skipped(broken, dtype):
    network = toy.network()
    network.get_parameter(broken)[0] = torch.nan
    optimiser = Optimiser(network, dtype, kernels="numba")
    before = optimiser.weights.clone()
    batch = batch_of({"source": toy.sentences(4, 1), "target": toy.sentences(4, 2)}, [2, 2])
    Step(optimiser, Objective([CrossEntropy(0.1)]), Ranks(), seed=1)(1, batch, 0.1)
    assert float(optimiser.skipped) == 1
    torch.testing.assert_close(optimiser.weights, before, rtol=0, atol=0, equal_nan=True)


def test_kernels_run_with_nowhere_to_keep_them():
    program = """if True:
        import torch
        from forebear.trainers.numba_terms import pull
        print(float(pull(torch.zeros(2), torch.tensor([1.0, 3.0]), torch.zeros(2), torch.ones(2))))"""
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert (
        subprocess.check_output([sys.executable, "-P", "-c", program], env=os.environ | nowhere) == b"5.0\n"
    )


@pytest.mark.parametrize("pieces", [3, 64, 1000])
def test_the_best_extensions_are_those_of_a_full_sort(pieces):
    random = torch.Generator().manual_seed(pieces)
    scores, logits = -torch.rand(20, 5, generator=random), torch.randn(20, 5, pieces, generator=random)
    scores[0], scores[1, 1:], scores[2, ::2], logits[..., 0] = -torch.inf, -torch.inf, -torch.inf, -torch.inf
    wanted, places = (scores.unsqueeze(2) + logits.log_softmax(2)).flatten(1).topk(5)
    best, parents, tokens = best_extensions(scores, logits)
    torch.testing.assert_close(best, wanted)
    assert torch.equal((parents * pieces + tokens)[wanted.isfinite()], places[wanted.isfinite()])
