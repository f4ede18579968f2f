"""The fast path, with its packed rows and hand-written gradients, against `reference`."""

import pytest
import reference
import torch
import toy
from packed import batch_of, gradient_and_loss
from reference import Reference

from forebear.model.transformer import Rows
from forebear.stages.kinds import (
    CrossEntropy,
    EncoderDistillation,
    LanguageModelling,
    OutputDivergence,
    SelfConsistency,
)
from forebear.trainers import losses
from forebear.trainers.objective import Objective

NAMES = ("source", "target", "teacher_source", "source_text", "target_text")
COLUMNS = {name: toy.sentences(7, name) for name in NAMES}
BATCH = batch_of(COLUMNS, per_row=[3, 0, 1, 3])
TERMS = {
    "cross-entropy": [CrossEntropy(0.1)],
    "unsmoothed": [CrossEntropy(0.0)],
    "js": [OutputDivergence("teacher", "js", 1.0, False)],
    "kl": [OutputDivergence("teacher", "kl", 1.0, False)],
    "consist": [CrossEntropy(0.1), OutputDivergence("teacher", "js", 7.0, False)],
    "encoder distillation": [CrossEntropy(0.1), EncoderDistillation("teacher", 4.0, 2.0)],
    "language models": [
        CrossEntropy(0.1),
        LanguageModelling("source", 1, 0.1, 0.5, "text"),
        LanguageModelling("target", 2, 0.1, 2.0, "text"),
    ],
}


def naive(term, student, teacher, ids):
    if isinstance(term, CrossEntropy):
        return reference.cross_entropy(
            student.logits(ids["source"], ids["target"]), ids["target"], term.smoothing
        )
    if isinstance(term, OutputDivergence):
        taught = teacher.logits(ids["teacher_source"], ids["target"]).softmax(1)
        predicted = student.logits(ids["source"], ids["target"]).softmax(1)
        return term.weight * getattr(reference, term.divergence)(taught, predicted)
    if isinstance(term, EncoderDistillation):
        taught, own = (
            (each.encode(ids["source"]) / term.temperature).softmax(1) for each in (teacher, student)
        )
        return term.weight * reference.kl(taught, own)
    text = ids[f"{term.side}_text"]
    return term.weight * reference.cross_entropy(
        student.next_word_logits(term.side, text, term.layers), text, term.smoothing
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 0.08)])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", TERMS)
def test_loss_and_gradient(name, tied, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(losses, "_LOGITS_AT_ONCE", {"cpu": 1})
    monkeypatch.setattr(losses, "_FEWEST_POSITIONS", 40)
    network, teacher, terms = toy.network(1, tied=tied), toy.network(2), TERMS[name]
    student, plain_teacher = Reference(network), Reference(teacher)
    sentences = [dict(zip(COLUMNS, ids, strict=True)) for ids in zip(*COLUMNS.values(), strict=True)]
    wanted = (
        sum(naive(term, student, plain_teacher, ids) for term in terms for ids in sentences)
        / BATCH.target_tokens
    )
    wanted_gradient = student.gradient(wanted)

    objective = Objective(terms, teachers=dict.fromkeys(terms, teacher.to(dtype)))
    gradient, loss = gradient_and_loss(network, objective, BATCH, dtype)
    assert loss == pytest.approx(wanted.item(), rel=tolerance / 4)
    for weight, want in wanted_gradient.items():
        assert (gradient[weight] - want).norm() <= tolerance * (
            1 if dtype == torch.float32 else 3
        ) * want.norm(), weight
    error = torch.cat([(gradient[weight] - want).flatten() for weight, want in wanted_gradient.items()])
    assert error.norm() <= tolerance * torch.cat([want.flatten() for want in wanted_gradient.values()]).norm()


def test_self_consistency_pulls_each_dropout_pass_towards_the_other(monkeypatch):
    """Two fixed sets of states stand in for the two passes."""
    network, rows = toy.network(), Rows(*torch.from_numpy(BATCH.columns["target"]))
    passes = torch.randn(
        2, *rows.tokens.shape, 16, generator=torch.Generator().manual_seed(0)
    ).requires_grad_()
    monkeypatch.setattr(network, "decode", lambda *_: passes.flatten(0, 1))
    loss = Objective([SelfConsistency(3.0)])(network, {"source": rows, "target": rows}, 0.1)

    first, second = (passes[:, rows.segments > 0] @ network.target_embedding.T).softmax(-1)
    wanted = 3 * 0.1 * (reference.kl(first.detach(), second) + reference.kl(second.detach(), first)) / 2
    found, expected = ((each, *torch.autograd.grad(each, passes)) for each in (loss, wanted))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_certain_predictions_stay_finite():
    logits = torch.tensor([[300.0, -300.0, 0.0]])
    for loss, gradient in (
        losses.cross_entropy(logits, torch.tensor([1]), 0.1),
        losses.divergence(logits, -logits, "js", 1),
        losses.divergence(logits, -logits, "kl", 1),
    ):
        assert loss.isfinite().all() and gradient.isfinite().all()
