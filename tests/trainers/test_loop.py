from itertools import repeat
from types import SimpleNamespace

import pytest
import torch
import toy

from forebear.stages.kinds import Schedule
from forebear.trainers.loop import Loop, learning_rate
from forebear.trainers.optimiser import Optimiser
from forebear.trainers.ranks import Ranks


def schedule(**changes):
    return Schedule(max_steps=None, batch_tokens=8, learning_rate=1.0, dropout=0, select_by="chrf", **changes)


def run(chrf_by_step, **changes):
    """Each step sets every weight to the step's number, so the weights say which checkpoint was kept."""
    optimiser = Optimiser(toy.network(), torch.float32)
    optimiser.weights.zero_()

    def step(number, batch, rate):
        optimiser.weights.fill_(number)

    def validate(network):
        return {"loss": 1.0, "chrf": chrf_by_step[float(network.target_embedding[0, 0])]}

    loop = Loop(optimiser, step, schedule(valid_every=1, **changes), validate, Ranks(), lambda progress: None)
    history = loop.run(
        repeat(SimpleNamespace(target_tokens=5)), 4, SimpleNamespace(load=lambda: None, due=False)
    )
    return float(optimiser.weights[0]), history.steps, history.best["chrf"]


def test_the_best_checkpoint_is_kept_and_step_0_may_win():
    assert run({0: 1, 1: 2, 2: 9, 3: 4, 4: 3}) == (2, 4, 9)
    assert run({0: 9, 1: 2, 2: 3, 3: 4, 4: 5}) == (0, 4, 9)


def test_patience_counts_validations_since_the_best():
    assert run({0: 1, 1: 5, 2: 4, 3: 4, 4: 9}, patience=2) == (1, 3, 5)


def test_the_mean_of_the_best_checkpoints_wins_only_if_it_is_better():
    scores = {0: 1, 1: 8, 2: 3, 3: 4, 4: 9}
    assert run(scores | {2.5: 10}, average_checkpoints=2) == (2.5, 4, 10)
    assert run(scores | {2.5: 7}, average_checkpoints=2) == (4, 4, 9)


def test_learning_rates():
    assert [learning_rate(schedule(), step, 100) for step in (5, 10, 100)] == pytest.approx([0.5, 1, 1 / 91])
    paper = schedule(warmup_steps=1000, decay="inverse_sqrt")
    assert [learning_rate(paper, step, 9000) for step in (500, 1000, 4000)] == pytest.approx([0.5, 1, 0.5])
