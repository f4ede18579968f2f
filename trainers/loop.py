"""The one training loop. It knows nothing of methods, Ray or MLflow."""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from math import ceil, isfinite

import torch
from torch import Tensor

from ..model.hardware import side_stream
from ..model.transformer import Transformer
from ..stages.events import DivergedError, Progress, Report
from ..stages.kinds import Schedule
from .batches import Batch
from .checkpoints import Checkpoint, State
from .optimiser import Optimiser
from .ranks import Ranks
from .step import Step
from .stopwatch import Stopwatch

_REPORT_EVERY = 20
_QUEUED_STEPS = 400
_VALIDATIONS = 10
# Above this, a second copy of the weights would cost much memory and save little of the time.
_MOST_WEIGHTS_TO_OVERLAP = 200_000_000
Validate = Callable[[Transformer], dict[str, float]]


@dataclass
class History:
    curve: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, float] = field(default_factory=dict)
    steps: int = 0
    target_tokens: int = 0
    step_seconds: float = 0.0
    validation_seconds: float = 0.0
    """The time for which validation kept the steps waiting."""


def learning_rate(schedule: Schedule, step: int, total: int) -> float:
    """For steps from 1 to `total`. The warm-up is a tenth of them unless it is set."""
    warmup = max(1, total // 10 if schedule.warmup_steps is None else schedule.warmup_steps)
    if step <= warmup:
        return schedule.learning_rate * step / warmup
    if schedule.decay == "inverse_sqrt":
        return float(schedule.learning_rate * (warmup / step) ** 0.5)
    return schedule.learning_rate * (total + 1 - step) / (total + 1 - warmup)


class Loop:
    """On a GPU, a checkpoint is validated while the steps after it run: its time goes mostly to Python."""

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
        self._unscored: tuple[dict[str, float], Tensor] | None = None
        self._device = optimiser.weights.device
        self._overlaps = (
            self._device.type == "cuda"
            and ranks.count == 1
            and schedule.patience is None
            and len(optimiser.weights) <= _MOST_WEIGHTS_TO_OVERLAP
        )

    def run(self, batches: Iterator[Batch], total: int, checkpoint: Checkpoint) -> History:
        """Train, and leave the optimiser holding the best weights. Those of step 0 compete too."""
        if state := self._ranks.ask_first(checkpoint.load):
            self._restore(state)
            batches = islice(batches, self._history.steps, None)
        else:
            self._set_aside({})
        history = self._history
        every = self._schedule.valid_every or max(1, ceil(total / _VALIDATIONS))
        while history.steps < total:
            saves = self._ranks.rank == 0 and history.steps > 0 and checkpoint.due
            if saves or not self._overlaps:
                self._validate_and_keep(total)
            if self._out_of_patience():
                break
            if saves:
                checkpoint.save(self._state())
            self._train(batches, min(history.steps + every, total), total)
        self._validate_and_keep(total)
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

    def _train(self, batches: Iterator[Batch], last: int, total: int) -> None:
        history, stopwatch = self._history, Stopwatch(self._device)
        first = checked = history.steps
        self._optimiser.loss_sum.zero_()
        for number in range(first + 1, last + 1):
            batch = next(batches)
            self._step(number, batch, learning_rate(self._schedule, number, total))
            history.target_tokens += batch.target_tokens
            if number % _REPORT_EVERY == 0 or number == last:
                # The check waits for the GPU, which near the end must have steps queued for the overlap.
                if number < last - _QUEUED_STEPS or not self._overlaps:
                    self._check_finite(checked, number)
                    checked = number
                self._ranks.ask_first(partial(self._report, Progress(number, total)))
        stopwatch.stop()
        with torch.cuda.stream(side_stream(self._device, "validation")):
            validating = self._validate_and_keep(total)
        seconds = stopwatch.seconds()
        history.steps, history.step_seconds = last, history.step_seconds + seconds
        history.validation_seconds -= min(validating, max(0, seconds - stopwatch.queueing_seconds))
        self._check_finite(checked, last)
        self._set_aside({"train_loss": float(self._optimiser.loss_sum) / (last - first)})

    def _check_finite(self, since: int, step: int) -> None:
        if float(self._optimiser.skipped) > max(1, (step - since) / 2):
            raise DivergedError(f"the loss stopped being finite by step {step}. Lower the learning rate.")
        self._optimiser.skipped.zero_()

    def _set_aside(self, training: dict[str, float]) -> None:
        weights = self._optimiser.weights
        if self._overlaps:
            weights = weights.clone()
            torch.cuda.current_stream().synchronize()
        self._unscored = {"step": self._history.steps, **training}, weights

    def _validate_and_keep(self, total: int) -> float:
        """Scores the checkpoint that waits for it, if one does. Returns the seconds that this took."""
        if not self._unscored:
            return 0.0
        (point, weights), self._unscored, before = self._unscored, None, self._history.validation_seconds
        point |= self._scores(weights)
        self._history.curve.append(point)
        most = self._schedule.average_checkpoints
        if len(self._kept) < most or self._merit(point) > self._merit(self._kept[-1][0]):
            self._kept[most - 1 :] = [(point, weights if self._overlaps else weights.to("cpu", copy=True))]
            self._kept.sort(key=lambda kept: self._merit(kept[0]), reverse=True)
        self._ranks.ask_first(partial(self._report, Progress(int(point["step"]), total, point)))
        return self._history.validation_seconds - before

    def _scores(self, weights: Tensor) -> dict[str, float]:
        started = time.perf_counter()
        scores = self._ranks.ask_first(lambda: self._validate(self._optimiser.model_on(weights)))
        self._history.validation_seconds += time.perf_counter() - started
        if not isfinite(scores["loss"]):
            raise DivergedError(f"the validation loss isn't finite by step {self._history.steps}.")
        return scores

    def _merit(self, scores: dict[str, float]) -> tuple[float, float]:
        """The loss breaks ties, as when BLEU is still 0."""
        select_by = self._schedule.select_by
        return (-scores["loss"] if select_by == "loss" else scores[select_by], -scores["loss"])

    def _out_of_patience(self) -> bool:
        if self._schedule.patience is None:
            return False
        since_best = sum(point["step"] > self._kept[0][0]["step"] for point in self._history.curve)
        return since_best >= self._schedule.patience

    def _settle(self) -> None:
        """The mean of the best checkpoints wins if it validates better than the best alone."""
        best, weights = self._kept[0]
        if len(self._kept) > 1:
            mean = sum((each.to(weights.device) for _, each in self._kept[1:]), start=weights) / len(
                self._kept
            )
            self._optimiser.load(mean)
            averaged = {
                "step": best["step"],
                "averaged": len(self._kept),
                **self._scores(self._optimiser.weights),
            }
            if self._merit(averaged) > self._merit(best):
                best, weights = averaged, mean
        self._optimiser.load(weights)
        self._history.best = best
