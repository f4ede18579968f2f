"""A stage's loss terms, applied to a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..model import products
from ..model.architecture import NO_DROPOUT, Dropouts
from ..model.transformer import Rows, Transformer
from ..stages.kinds import (
    CrossEntropy,
    EncoderDistillation,
    LanguageModelling,
    OutputDivergence,
    SelfConsistency,
    Term,
)
from . import losses
from .batches import SOURCE, TARGET, TEACHER_SOURCE

Columns = Mapping[str, Rows]


def monolingual_column(term: LanguageModelling) -> str:
    return f"{term.side}_text" if term.text else TARGET


@dataclass(frozen=True)
class Objective:
    """An anchor has no part here: it doesn't depend on the batch, so the optimiser adds it."""

    terms: Sequence[Term]
    dropouts: Dropouts = NO_DROPOUT
    teachers: Mapping[Term, Transformer] = field(default_factory=dict)
    teacher_dropouts: Dropouts = NO_DROPOUT

    def __call__(self, model: Transformer, columns: Columns, per_token: Tensor | float) -> Tensor:
        """`per_token` is 1 over the global batch's count of target tokens."""
        if any(isinstance(term, SelfConsistency) for term in self.terms):
            columns = {name: Rows(*(each.repeat(2, 1) for each in rows)) for name, rows in columns.items()}
            per_token = per_token / 2

        def weights(column: str) -> Tensor:
            return (columns[column].segments > 0) * per_token

        parts: list[Tensor] = []
        if SOURCE in columns:
            memory = model.encode(columns[SOURCE], self.dropouts)
            states = model.decode(columns[TARGET], memory, columns[SOURCE], self.dropouts)
            criterion = self._on_output(model, states, columns)
            parts.append(
                losses.projected_loss(
                    states, model.target_embedding, model.output_bias, weights(TARGET), criterion
                )
            )
        for term in self.terms:
            if isinstance(term, EncoderDistillation):
                taught = self.teachers[term].encode(columns[SOURCE])
                parts.append(
                    term.weight
                    * losses.encoder_distillation(memory, taught, weights(SOURCE), term.temperature)
                )
            elif isinstance(term, LanguageModelling):
                text = columns[monolingual_column(term)]
                states = model.continue_text(term.side, text, term.layers, self.dropouts)
                criterion = _next_word(text, term.smoothing)
                weighted = term.weight * weights(monolingual_column(term))
                parts.append(losses.projected_loss(states, model.table(term.side), None, weighted, criterion))
        return torch.stack(parts).sum()

    def _on_output(self, model: Transformer, states: Tensor, columns: Columns) -> losses.Criterion:
        """The terms on the translator's predictions as one criterion, so that they share one projection."""
        criteria = []
        for term in self.terms:
            if isinstance(term, CrossEntropy):
                criteria.append(_next_word(columns[TARGET], term.smoothing))
            elif isinstance(term, OutputDivergence):
                teacher, source = self.teachers[term], columns[TEACHER_SOURCE]
                dropouts = self.teacher_dropouts if term.teacher_dropout else NO_DROPOUT
                taught = teacher.decode(columns[TARGET], teacher.encode(source, dropouts), source, dropouts)
                criteria.append(_imitation(teacher, taught, term.divergence, term.weight))
            elif isinstance(term, SelfConsistency):
                other_pass = states.detach().roll(len(states) // 2, 0)
                criteria.append(_imitation(model, other_pass, "kl", term.weight))
        first, *others = criteria

        def together(logits: Tensor, positions: slice) -> tuple[Tensor, Tensor]:
            loss, gradient = first(logits, positions)
            for criterion in others:
                other_loss, other_gradient = criterion(logits, positions)
                loss, gradient = loss + other_loss, gradient.add_(other_gradient)
            return loss, gradient

        return together


def _next_word(text: Rows, smoothing: float) -> losses.Criterion:
    labels, terms = text.tokens.flatten(), losses.term_kernels()
    return lambda logits, positions: terms.cross_entropy(logits, labels[positions], smoothing)


def _imitation(teacher: Transformer, states: Tensor, divergence: str, weight: float) -> losses.Criterion:
    flat, terms = states.flatten(0, 1), losses.term_kernels()
    return lambda logits, positions: terms.divergence(
        logits,
        products.project(flat[positions], teacher.target_embedding, teacher.output_bias),
        divergence,
        weight,
    )
