"""Doing a training stage: from its description to the loop, and from the loop to a saved model."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from ..model.architecture import Dropouts
from ..model.hardware import fastest_kernels, keep_freed_memory, training_dtype
from ..stages.kinds import (
    Encoded,
    EncoderDistillation,
    LanguageModelling,
    OutputDivergence,
    Schedule,
    Training,
)
from ..stages.plans import licences_of
from .batches import SOURCE, TARGET, TEACHER_SOURCE, Batch, Corpus, Mixture
from .checkpoints import Checkpoint
from .loop import Loop
from .objective import Objective, monolingual_column
from .optimiser import Optimiser
from .sentences import Sentences
from .start import frozen_names, starting_model, stiffness
from .step import Step
from .validation import Validation
from .workbench import Workbench

# Loading our kernels takes about a second, once a worker, and they save a few milliseconds a step.
_STEPS_TO_REPAY_FUSING = 300


def train(stage: Training, bench: Workbench, draft: Path) -> dict[str, Any]:
    keep_freed_memory()
    schedule, dtype = stage.schedule, training_dtype(bench.device, bench.precision)
    mixture = _mixture(stage, bench)
    steps = _steps(schedule, mixture)
    model = starting_model(stage, bench)
    optimiser = Optimiser(
        model.network,
        dtype,
        frozen=frozen_names(stage.frozen, model.network),
        stiffness=stiffness(stage, model, bench),
        weight_decay=schedule.weight_decay,
        clip_norm=schedule.clip_norm,
        kernels=fastest_kernels(bench.device, dtype) if steps >= _STEPS_TO_REPAY_FUSING else "torch",
    )
    model = replace(
        model,
        network=optimiser.model_on(optimiser.weights),
        longest_source=max(model.longest_source, mixture.longest_source),
        length_ratio=mixture.length_ratio,
        licences=licences_of(stage),
    )
    step = Step(optimiser, _objective(stage, bench, dtype), bench.ranks, stage.seed)
    validate = Validation(stage, model, bench.store, optimiser.kernels, dtype)
    loop = Loop(optimiser, step, schedule, validate, bench.ranks, bench.report)
    checkpoint = Checkpoint(bench.store, stage)
    history = loop.run(_batches(stage, mixture, bench), steps, checkpoint)
    if bench.ranks.rank == 0:
        model.save(draft)
        checkpoint.remove()
    return asdict(history) | {
        "role": stage.role,
        "workers": bench.ranks.count,
        "precision": str(dtype).removeprefix("torch."),
    }


def _mixture(stage: Training, bench: Workbench) -> Mixture:
    corpora = [
        _corpus({SOURCE: part.source, TARGET: part.target, TEACHER_SOURCE: part.teacher_source}, bench)
        for part in stage.mixture
    ]
    return Mixture(corpora, [part.share for part in stage.mixture], stage.schedule.batch_tokens, stage.seed)


def _batches(stage: Training, mixture: Mixture, bench: Workbench) -> Iterator[Batch]:
    """The mixture's batches, each with a batch of text for every language-model regulariser."""
    texts = {
        monolingual_column(term): iter(
            Mixture([_corpus({TARGET: term.text}, bench)], [1], stage.schedule.batch_tokens, stage.seed)
        )
        for term in stage.terms
        if isinstance(term, LanguageModelling) and term.text
    }
    for batch in mixture:
        yield replace(
            batch, columns=batch.columns | {name: next(text).columns[TARGET] for name, text in texts.items()}
        )


def _objective(stage: Training, bench: Workbench, dtype: torch.dtype) -> Objective:
    taught = [term for term in stage.terms if isinstance(term, OutputDivergence | EncoderDistillation)]
    teacher = taught[0].teacher if taught else stage
    return Objective(
        stage.terms,
        _dropouts(stage.schedule),
        teachers={term: bench.model(term.teacher).network.to(dtype) for term in taught},
        teacher_dropouts=_dropouts((teacher if isinstance(teacher, Training) else stage).schedule),
    )


def _corpus(columns: Mapping[str, Encoded | None], bench: Workbench) -> Corpus:
    return {name: Sentences.open(bench.store.folder(text)) for name, text in columns.items() if text}


def _dropouts(schedule: Schedule) -> Dropouts:
    return Dropouts(schedule.dropout, schedule.attention_dropout, schedule.activation_dropout)


def _steps(schedule: Schedule, mixture: Mixture) -> int:
    limits = [schedule.max_steps, mixture.steps_for(schedule.max_epochs) if schedule.max_epochs else None]
    return min(limit for limit in limits if limit is not None)
