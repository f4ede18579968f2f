"""Our kernels against the plain ones. With no GPU, Triton's are interpreted."""

from importlib.util import find_spec

import pytest
import torch
import toy
from packed import batch_of, gradient_and_loss

from forebear.model.architecture import Dropouts
from forebear.model.fusion import fusion_of
from forebear.stages.kinds import (
    CrossEntropy,
    EncoderDistillation,
    LanguageModelling,
    OutputDivergence,
    SelfConsistency,
)
from forebear.trainers.objective import Objective
from forebear.trainers.optimiser import Optimiser
from forebear.trainers.ranks import Ranks
from forebear.trainers.step import Step

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
DEVICES = {"triton": DEVICE, "numba": torch.device("cpu")}
either = pytest.mark.parametrize("kernels", [pytest.param("triton", marks=needs_triton), "numba"])
COLUMNS = {name: toy.sentences(4, name) for name in ("source", "target", "teacher_source", "target_text")}
ODD = {"width": 48, "heads": 3, "target_pieces": 77, "encoder_layers": 1, "decoder_layers": 1}
MARIAN = {"pre_norm": False, "activation": "silu", "output_bias": True, "starts_from_pad": True}
CASES = {
    "consist": ([CrossEntropy(0.1), OutputDivergence("teacher", "js", 7.0, False)], {}, 24),
    "long rows": ([CrossEntropy(0.0), EncoderDistillation("teacher", 4.0, 2.0)], {}, 70),
    "rows too long to fuse": ([CrossEntropy(0.1)], {}, 130),
    "marian": ([OutputDivergence("teacher", "kl", 2.0, False)], MARIAN, 24),
    "layers used twice": (
        [CrossEntropy(0.1), LanguageModelling("target", 1, 0.1, 2.0, "text")],
        {"tied": True},
        24,
    ),
}


@pytest.fixture(autouse=True)
def one_lane(monkeypatch):
    """The interpreter keeps its state in globals. Small blocks make the kernels' loops go round."""
    monkeypatch.setattr("forebear.model.lanes._MOST_LANES", 1)
    if find_spec("triton"):
        monkeypatch.setattr("forebear.trainers.triton_terms._BLOCK", 64)
        monkeypatch.setattr("forebear.model.triton_norm._MOST_PROGRAMS", 1)


@pytest.mark.parametrize(
    ("kernels", "dtype", "tolerance"),
    [
        pytest.param("triton", torch.float32, 1e-4, marks=needs_triton),
        pytest.param("triton", torch.bfloat16, 0.15, marks=needs_gpu),
        ("numba", torch.float32, 1e-4),
        ("numba", torch.bfloat16, 0.15),
    ],
)
@pytest.mark.parametrize("name", CASES)
def test_loss_and_gradient(name, kernels, dtype, tolerance):
    terms, layout, width = CASES[name]
    rows = [2, 2] if width < 64 else [4]
    batch = batch_of(COLUMNS, rows, width)
    if width > 64:
        # Real tokens on both sides of a block's edge.
        batch.columns.update(
            {name: layout[:, :, torch.arange(width).roll(52)] for name, layout in batch.columns.items()}
        )

    def run(device, dtype, kernels):
        network, teacher = (toy.network(seed, **ODD | layout).to(device) for seed in (1, 2))
        objective = Objective(terms, teachers=dict.fromkeys(terms, teacher.to(dtype)))
        return gradient_and_loss(network, objective, batch, dtype, kernels=kernels)

    gradient, loss = run(DEVICES[kernels], dtype, kernels)
    wanted, wanted_loss = run("cpu", torch.float32, "torch")
    assert loss == pytest.approx(wanted_loss, rel=tolerance / 4)
    for weight, want in wanted.items():
        assert (gradient[weight].cpu() - want).norm() <= tolerance * want.norm(), weight


@either
def test_dropout_has_the_right_rate_and_the_same_mask_both_ways(kernels):
    device = DEVICES[kernels]
    fusion, gain = fusion_of(kernels, device), torch.ones(100, device=device)

    def masks(seed):
        fusion.seed(seed << 30)
        with fusion.in_force():
            for _ in range(2):
                update = torch.ones(200, 100, device=device, requires_grad=True)
                total, normed = fusion.add_and_norm(torch.zeros_like(update), update, 0.25, gain, gain)
                (total + 0 * normed).sum().backward()
                assert torch.equal(update.grad, total)
                yield total.detach()

    first, second = masks(1)
    assert float(first.mean()) == pytest.approx(1, abs=0.02)
    assert float(((first == 0) & (second == 0)).float().mean()) == pytest.approx(0.25**2, abs=0.01)
    for axis in (0, 1):
        neighbours = (first == 0) & (first.roll(1, axis) == 0)
        assert float(neighbours.float().mean()) == pytest.approx(0.25**2, abs=0.01)
    assert [torch.equal(list(masks(seed))[0], first) for seed in (1, 2)] == [True, False]  # noqa: RUF015


def trained(device, kernels, objective, steps=4, rate=0.01, dtype=torch.float32, **options):
    optimiser = Optimiser(toy.network(**ODD).to(device), dtype, kernels=kernels, clip_norm=1.0, **options)
    step, losses = Step(optimiser, objective, Ranks(), seed=1), []
    for number in range(1, steps + 1):
        step(number, batch_of(COLUMNS, [2, 2] if number % 3 else [1, 3], 32), rate / number)
        losses.append(float(optimiser.loss_sum))
        optimiser.loss_sum.zero_()
    return losses


@either
def test_steps_with_ewc_and_frozen_weights_follow_the_plain_ones(kernels, monkeypatch):
    if kernels == "triton":
        monkeypatch.setattr("forebear.trainers.triton_terms._BLOCK", 2048)

    def losses(device, kernels):
        held = toy.network(5, **ODD).to(device).state_dict()
        stiffness = {name: 50 * weight.abs() for name, weight in held.items()}
        frozen = {name for name in held if name.startswith(("decoder.layers", "target"))}
        return trained(device, kernels, Objective([CrossEntropy(0.1)]), stiffness=stiffness, frozen=frozen)

    assert losses(DEVICES[kernels], kernels) == pytest.approx(losses("cpu", "torch"), rel=1e-3)


@needs_gpu
@pytest.mark.parametrize("kernels", ["torch", "triton"])
def test_a_replayed_graph_draws_new_masks_that_follow_the_seed(kernels):
    noisy = Objective([CrossEntropy(0.1), SelfConsistency(1.0)], Dropouts(0.3))
    first, again = (trained(DEVICE, kernels, noisy, steps=8, rate=0, dtype=torch.bfloat16) for _ in range(2))
    assert first == again
    assert len(set(first)) == 8


@needs_gpu
def test_new_settings_compile_nothing(monkeypatch):
    import triton

    def run(value):
        terms = [
            CrossEntropy(value),
            EncoderDistillation("t", value, value),
            OutputDivergence("t", "js", value, False),
        ]
        teacher = toy.network(2, **ODD).to(DEVICE)
        stiffness = {name: value * weight.abs() for name, weight in teacher.state_dict().items()}
        objective = Objective(terms, Dropouts(value), dict.fromkeys(terms, teacher))
        return trained(DEVICE, "triton", objective, rate=value / 10, stiffness=stiffness)

    before, compiled = run(0.1), []
    monkeypatch.setattr(
        triton.knobs.runtime, "jit_cache_hook", lambda **about: compiled.append(about["repr"])
    )
    assert run(0.3) != before
    assert not compiled


@needs_gpu
def test_a_gpu_that_runs_out_of_memory_accumulates_the_same_batch():
    columns = {name: toy.sentences(512, name) for name in ("source", "target")}
    batch = batch_of(columns, [4] * 128, 48)

    def steps():
        network = toy.network(width=256, heads=4, feed_forward=8192).to(DEVICE)
        optimiser = Optimiser(network, torch.bfloat16, kernels="triton")
        step = Step(optimiser, Objective([CrossEntropy(0.1)]), Ranks(), seed=1)
        for number in range(4):
            step.differentiate(number, batch)
        return torch.cat([*optimiser.gradient_parts, optimiser.loss[None]]).cpu(), step._lanes[0]._slices

    whole, _ = steps()
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 800e6
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.get_device_properties().total_memory)
    try:
        sliced, slices = steps()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert slices > 1
    assert (sliced - whole).norm() < 0.05 * whole.norm()
