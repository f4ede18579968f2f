import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import toy
from packed import batch_of, gradient_and_loss
from torch import distributed

from forebear.model.architecture import Dropouts
from forebear.stages.kinds import CrossEntropy
from forebear.trainers.objective import Objective
from forebear.trainers.optimiser import Optimiser
from forebear.trainers.ranks import Ranks
from forebear.trainers.step import Step

COLUMNS = {"source": toy.sentences(8, 1), "target": toy.sentences(8, 2)}
UNEVEN = batch_of(COLUMNS, per_row=[4, 1, 3])
ONE_ROW = batch_of(COLUMNS, per_row=[8], width=96)
OBJECTIVE = Objective([CrossEntropy(0.1)])


def as_a_rank(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    ranks = Ranks(distributed.group.WORLD)
    found = [gradient_and_loss(toy.network(), OBJECTIVE, batch, ranks=ranks) for batch in (UNEVEN, ONE_ROW)]

    def fused_update(ranks):
        optimiser = Optimiser(toy.network(), torch.bfloat16, kernels="numba")
        Step(optimiser, OBJECTIVE, ranks, seed=1)(1, UNEVEN, 0.1)
        return optimiser.state()["mean"]

    together, whole = fused_update(ranks), fused_update(Ranks())
    assert (together - whole).norm() < 0.02 * whole.norm()

    def broken_on_one_rank(model, columns, per_token):
        return OBJECTIVE(model, columns, per_token) * (torch.nan if rank else 1)

    if torch.cuda.is_available():
        # Two ranks may share a GPU under gloo, which lets one GPU show that graphs and the all-reduce agree.
        shared, alone = (
            trained(1, device="cuda", steps=6, kernels="triton", ranks=each) for each in (ranks, Ranks())
        )
        assert float(shared.loss_sum) == pytest.approx(float(alone.loss_sum), rel=1e-3)

    optimiser = Optimiser(toy.network(), torch.float32)
    before = optimiser.weights.clone()
    Step(optimiser, broken_on_one_rank, ranks, seed=1)(1, UNEVEN, 0.1)
    with pytest.raises(ZeroDivisionError):
        ranks.ask_first(lambda: 1 / rank)
    torch.save((found, torch.equal(optimiser.weights, before), float(optimiser.skipped)), f"{folder}/{rank}")
    distributed.destroy_process_group()


def test_two_workers_give_one_workers_gradient_and_take_one_decision(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(toy.__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    workers = [subprocess.Popen([sys.executable, __file__, str(rank), tmp_path]) for rank in range(2)]
    assert [worker.wait(120) for worker in workers] == [0, 0]
    alone = [gradient_and_loss(toy.network(), OBJECTIVE, batch) for batch in (UNEVEN, ONE_ROW)]
    for rank in range(2):
        found, unchanged, skipped = torch.load(tmp_path / str(rank))
        torch.testing.assert_close(found, alone, rtol=1e-4, atol=1e-6)
        assert (unchanged, skipped) == (True, 1)


def trained(threads, objective=OBJECTIVE, device="cpu", steps=3, ranks=None, **options):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        optimiser = Optimiser(toy.network().to(device), torch.float32, **options)
        step = Step(optimiser, objective, ranks or Ranks(), seed=1)
        for number in range(1, steps + 1):
            step(number, UNEVEN, 0.01 / number)
    finally:
        torch.set_num_threads(before)
    return optimiser


@pytest.mark.parametrize("threads", [1, 3])
def test_the_update_is_adamw_with_clipping_and_the_ewc_penalty(threads):
    start = toy.network().state_dict()
    stiffness = {name: 50 * weight.abs() for name, weight in toy.network(5).state_dict().items()}
    optimiser = trained(threads, stiffness=stiffness, weight_decay=0.1, clip_norm=0.5)

    plain = toy.network().requires_grad_()
    adamw, loss_sum = torch.optim.AdamW(plain.parameters(), betas=(0.9, 0.98), weight_decay=0.1), 0
    for number in (1, 2, 3):
        gradient, loss = gradient_and_loss(plain, OBJECTIVE, UNEVEN)
        adamw.zero_grad()
        penalty = sum(
            (stiffness[n].double() / 2 * (w - start[n]) ** 2).sum() for n, w in plain.named_parameters()
        )
        penalty.backward()
        for name, weight in plain.named_parameters():
            weight.grad += gradient[name]
        assert torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5) > 0.5
        adamw.param_groups[0]["lr"] = 0.01 / number
        adamw.step()
        loss_sum += loss + penalty.item()
    assert float(optimiser.loss_sum) == pytest.approx(loss_sum, rel=1e-5)
    # A key's bias has no gradient but rounding, which Adam would scale up to a full step.
    matrices = [name for name in start if not name.endswith("key_value.bias")]
    torch.testing.assert_close(
        *(
            [model.get_parameter(n) for n in matrices]
            for model in (optimiser.model_on(optimiser.weights), plain)
        ),
        rtol=0,
        atol=2e-5,
    )


@pytest.mark.parametrize(
    ("lanes", "clip_norm", "ewc"), [(1, 0.0, False), (3, 0.5, False), (2, 1e3, False), (2, 0.5, True)]
)
def test_the_cpus_fused_update_is_the_plain_one(lanes, clip_norm, ewc):
    stiffness = {name: 50 * weight.abs() for name, weight in toy.network(5).state_dict().items()}
    options = {"stiffness": stiffness if ewc else None, "weight_decay": 0.1, "clip_norm": clip_norm}
    fused, plain = (
        Optimiser(toy.network(), torch.bfloat16, kernels=k, **options) for k in ("numba", "torch")
    )
    random = torch.Generator().manual_seed(0)
    for scale in (1, 1 / 64, torch.nan, 4):
        # Few enough bits that their sum is exact in bfloat16, as the plain update takes it.
        parts = (torch.randint(-8, 9, (lanes, len(plain.weights)), generator=random) * scale).bfloat16()
        for optimiser in (fused, plain):
            optimiser.learning_rate.fill_(0.01)
            optimiser.gather([(part.clone(), torch.ones(())) for part in parts], Ranks())
            optimiser.update()
    torch.testing.assert_close(fused.state(), plain.state(), rtol=1e-4, atol=1e-5)
    assert (float(fused.skipped), float(fused.state()["updates"])) == (1, 3)
    working = fused.working_model(first=True)[0].state_dict()
    torch.testing.assert_close(working, fused.unflatten(fused.weights.bfloat16()), rtol=0, atol=0)


def test_training_with_dropout_repeats_exactly():
    noisy = Objective([CrossEntropy(0.1)], Dropouts(0.2, 0.1, 0.1))
    assert torch.equal(trained(2, noisy).weights, trained(2, noisy).weights)
    assert not torch.equal(trained(2, noisy).weights, trained(2).weights)


@pytest.mark.parametrize("kernels", ["torch", "numba"])
def test_running_out_of_memory_accumulates_the_same_batch(kernels):
    def one_row_at_most(model, columns, per_token):
        if len(columns["target"].tokens) > 1:
            raise torch.OutOfMemoryError
        return OBJECTIVE(model, columns, per_token)

    sliced, whole = (
        gradient_and_loss(toy.network(), each, UNEVEN, kernels=kernels)
        for each in (one_row_at_most, OBJECTIVE)
    )
    torch.testing.assert_close(sliced, whole, rtol=1e-4, atol=1e-6)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_replayed_cuda_graph_trains_as_the_cpu_does():
    on_gpu, on_cpu = (trained(1, device=device, steps=8, clip_norm=1.0) for device in ("cuda", "cpu"))
    assert float(on_gpu.loss_sum) == pytest.approx(float(on_cpu.loss_sum), rel=1e-3)


if __name__ == "__main__":
    as_a_rank(int(sys.argv[1]), sys.argv[2])
