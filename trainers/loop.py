"""The one training loop. It knows nothing of methods, Ray or MLflow."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from math import ceil, isfinite

from torch import Tensor

from ..stages.events import DivergedError, Progress, Report
from ..stages.kinds import Schedule
from .batches import Batch
from .checkpoints import Checkpoint, State
from .optimiser import Optimiser
from .ranks import Ranks
from .step import Step

_REPORT_EVERY = 20
_VALIDATIONS = 10
Validate = Callable[[], dict[str, float]]
"""Scores the optimiser's current weights."""


@dataclass
class History:
    curve: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, float] = field(default_factory=dict)
    steps: int = 0
    target_tokens: int = 0
    step_seconds: float = 0.0
    validation_seconds: float = 0.0


def learning_rate(schedule: Schedule, step: int, total: int) -> float:
    """For steps from 1 to `total`. The warm-up is a tenth of them unless it is set."""
    warmup = max(1, total // 10 if schedule.warmup_steps is None else schedule.warmup_steps)
    if step <= warmup:
        return schedule.learning_rate * step / warmup
    if schedule.decay == "inverse_sqrt":
        return float(schedule.learning_rate * (warmup / step) ** 0.5)
    return schedule.learning_rate * (total + 1 - step) / (total + 1 - warmup)


class Loop:
    def __init__(
        self,
        optimiser: Optimiser,
        step: Step,
        schedule: Schedule,
        validate: Validate,
        ranks: Ranks,
        report: Report,
    ) -> None:
        self._optimiser, self._step, self._schedule = optimiser, step, schedule
        self._validate, self._ranks, self._report = validate, ranks, report
        self._history = History()
        self._kept: list[tuple[dict[str, float], Tensor]] = []

    def run(self, batches: Iterator[Batch], total: int, checkpoint: Checkpoint) -> History:
        """Train, and leave the optimiser holding the best weights. Those of step 0 compete too."""
        if state := self._ranks.ask_first(checkpoint.load):
            self._restore(state)
            batches = islice(batches, self._history.steps, None)
        else:
            self._validate_and_keep(total, {})
        history, schedule = self._history, self._schedule
        every = schedule.valid_every or max(1, ceil(total / _VALIDATIONS))
        while history.steps < total and not self._out_of_patience():
            first, last = history.steps, min(history.steps + every, total)
            self._optimiser.loss_sum.zero_()
            while history.steps < last:
                self._train(batches, min(history.steps + _REPORT_EVERY, last), total)
            self._validate_and_keep(total, {"train_loss": float(self._optimiser.loss_sum) / (last - first)})
            if self._ranks.rank == 0 and checkpoint.due and last < total:
                checkpoint.save(self._state())
        self._settle()
        return history

    def _state(self) -> State:
        kept = {f"kept {index}": weights for index, (_, weights) in enumerate(self._kept)}
        facts = {"history": asdict(self._history), "kept": [point for point, _ in self._kept]}
        return facts, self._optimiser.state() | kept

    def _restore(self, state: State) -> None:
        facts, tensors = state
        self._history = History(**facts["history"])
        self._kept = [(point, tensors[f"kept {index}"]) for index, point in enumerate(facts["kept"])]
        for name, tensor in self._optimiser.state().items():
            tensor.copy_(tensors[name])
        self._optimiser.load(tensors["weights"])

    def _train(self, batches: Iterator[Batch], until: int, total: int) -> None:
        history, started = self._history, time.perf_counter()
        numbers = range(history.steps + 1, until + 1)
        self._optimiser.skipped.zero_()
        for number in numbers:
            batch = next(batches)
            self._step(number, batch, learning_rate(self._schedule, number, total))
            history.target_tokens += batch.target_tokens
        # Reading it waits for the GPU, so the clock below sees finished work.
        if float(self._optimiser.skipped) > max(1, len(numbers) / 2):
            raise DivergedError(f"the loss stopped being finite by step {until}. Lower the learning rate.")
        history.steps = until
        history.step_seconds += time.perf_counter() - started
        self._ranks.ask_first(partial(self._report, Progress(until, total)))

    def _validate_and_keep(self, total: int, training: dict[str, float]) -> None:
        point = {"step": self._history.steps, **training, **self._scores()}
        self._history.curve.append(point)
        self._kept.append((point, self._optimiser.weights.to("cpu", copy=True)))
        self._kept.sort(key=lambda kept: self._merit(kept[0]), reverse=True)
        del self._kept[self._schedule.average_checkpoints :]
        self._ranks.ask_first(partial(self._report, Progress(self._history.steps, total, point)))

    def _scores(self) -> dict[str, float]:
        started = time.perf_counter()
        scores = self._ranks.ask_first(self._validate)
        self._history.validation_seconds += time.perf_counter() - started
        if not isfinite(scores["loss"]):
            raise DivergedError(f"the validation loss isn't finite at step {self._history.steps}.")
        return scores

    def _merit(self, scores: dict[str, float]) -> tuple[float, float]:
        """The loss breaks ties, as when BLEU is still 0."""
        select_by = self._schedule.select_by
        return (-scores["loss"] if select_by == "loss" else scores[select_by], -scores["loss"])

    def _out_of_patience(self) -> bool:
        since_best = sum(point["step"] > self._kept[0][0]["step"] for point in self._history.curve)
        return self._schedule.patience is not None and since_best >= self._schedule.patience

    def _settle(self) -> None:
        """The mean of the best checkpoints wins if it validates better than the best alone."""
        best, weights = self._kept[0]
        if len(self._kept) > 1:
            mean = sum((each for _, each in self._kept[1:]), start=weights) / len(self._kept)
            self._optimiser.load(mean)
            averaged = {"step": best["step"], "averaged": len(self._kept), **self._scores()}
            if self._merit(averaged) > self._merit(best):
                best, weights = averaged, mean
        self._optimiser.load(weights)
        self._history.best = best
