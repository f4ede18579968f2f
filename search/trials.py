"""The trials of a search: which to start, which to stop, and their records. Ray Tune drives it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from ..spaces.distributions import label
from ..spaces.errors import InputError
from ..spaces.nested import Settings
from ..spaces.space import Space
from ..stages.events import StageError
from ..stages.plans import Plan
from ..stages.records import Record
from .budget import Budget
from .contest import best_trials
from .pace import SHARE_FOR_TRIALS, affordable_flops
from .pruning import is_hopeless, lead_over_curves
from .retention import Retention
from .sampling import SCOUTING, Candidate, Sampler, cost_in
from .workspace import Workspace

_DEFAULT_TRIALS = 24
_MOST_IN_A_NAME = 6
_SHORT_NAMES = {"freeze_depth": "l", "distill_weight": "λ", "temperature": "τ", "ewc_strength": "ewc"}


@dataclass
class _Running:
    candidate: Candidate
    started: float = field(default_factory=time.time)
    curve: list[dict[str, float]] = field(default_factory=list)


class Trials:
    def __init__(self, workspace: Workspace, space: Space, budget: Budget, gpus: float) -> None:
        """`gpus` is the share of one that a training usually gets."""
        self._workspace, self._space, self._budget, self._gpus = workspace, space, budget, gpus
        self._settings = search = workspace.file.search
        self._most = search.trials or (None if search.time else _DEFAULT_TRIALS)
        self.sampler = Sampler(
            space,
            search.sampler,
            # A resumed search must not draw the same first proposals again.
            workspace.file.seed + 1000 * len(workspace.records.all),
            ranking=workspace.ranking if "lineage" in space.searched else [],
            plan=workspace.plan,
            cost=cost_in(workspace.store),
        )
        self.finished: list[tuple[Record, Plan]] = []
        self.retention = Retention(workspace, space)
        self.fault: Exception | None = None
        self._running: dict[str, _Running] = {}
        self._used_up = False
        self._threads = ThreadpoolController()
        self._resume()

    @property
    def must_stop(self) -> bool:
        has_model = any(record.state == "complete" for record, _ in self.finished)
        return self.fault is not None or self._budget.spent(SHARE_FOR_TRIALS if has_model else 1.0)

    @property
    def wants_more(self) -> bool:
        within = self._most is None or len(self.finished) + len(self._running) < self._most
        return within and not self._used_up and not self.must_stop

    def start(self, trial_id: str) -> Settings | None:
        if not self.wants_more:
            return None
        complete = [plan for record, plan in self.finished if record.state == "complete"]
        seconds = self._budget.left(SHARE_FOR_TRIALS)
        affordable = affordable_flops(seconds, complete, self._workspace.store, self._gpus)
        # Past a hundred trials BLAS would use every core for the forecast, and spin against the stages.
        with self._threads.limit(limits=1, user_api="blas"):
            candidate = self.sampler.ask(affordable)
        if candidate:
            self._running[trial_id] = _Running(candidate)
            return candidate.plan.settings
        self._used_up = True
        self._workspace.note("The space is used up: every recipe in it has had its trial.")
        return None

    def validated(self, trial_id: str, point: dict[str, float], progress: float) -> bool:
        """Whether the trial should go on. If not, it is recorded as pruned."""
        trial = self._running[trial_id]
        # A stage whose worker died goes back to its checkpoint.
        trial.curve = [each for each in trial.curve if each["step"] < point["step"]] + [point]
        model = trial.candidate.plan.model
        # Like with like: the same kind of stage, validated at the same steps.
        steps = [each["step"] for each in trial.curve]
        peers = [
            self._merits(record.curve)
            for record, plan in self.finished
            if record.state == "complete"
            and (plan.model.role, plan.model.schedule.select_by) == (model.role, model.schedule.select_by)
            and record.curve[-1]["step"] == round(steps[-1] / (progress or 1))
            and [each["step"] for each in record.curve[: len(steps)]] == steps
        ]
        if not self._settings.prune or not is_hopeless(self._merits(trial.curve), progress, peers):
            return True
        best = {name: max(each[name] for each in trial.curve) for name in ("bleu", "chrf") if name in point}
        reason = f"below the median at step {point['step']:.0f}"
        self._finish(trial_id, state="pruned", valid=best, curve=trial.curve, reason=reason)
        return False

    def ended(self, trial_id: str, failure: BaseException | None) -> None:
        if failure is None:
            self._finish(trial_id)
        elif isinstance(failure, StageError) and failure.recipe_at_fault:
            self._finish(trial_id, state="failed", reason=str(failure))
        else:
            # It gets no record, so the next invocation can run it.
            self.sampler.tell(self._running.pop(trial_id).candidate, "cancelled", None)
            if isinstance(failure, StageError):
                self.fault = self.fault or failure

    @contextmanager
    def stopping_on_storage_errors(self) -> Iterator[None]:
        """Raised inside Tune, a full disk would reach the user as Tune's traceback."""
        try:
            yield
        except (OSError, InputError) as error:
            self.fault = self.fault or error

    def is_running(self, trial_id: str) -> bool:
        return trial_id in self._running

    def _merits(self, curve: list[dict[str, float]]) -> list[float]:
        """Validation during training has no BERTScore, and may have only the loss."""
        return [point.get(self._workspace.metric, point.get("chrf", -point["loss"])) for point in curve]

    def _finish(self, trial_id: str, **outcome: Any) -> None:
        trial = self._running.pop(trial_id)
        plan = trial.candidate.plan
        record = self._workspace.record(
            plan, self._name(plan), trial.started, time.time() - trial.started, **outcome
        )
        self._count(record, trial.candidate)
        self._free_disk()

    def _free_disk(self) -> None:
        best = (plan for _, plan in best_trials(self._workspace, self.finished))
        self.retention.free([*best, *(each.candidate.plan for each in self._running.values())])

    def _count(self, record: Record, candidate: Candidate) -> None:
        self.finished.append((record, candidate.plan))
        self.retention.trial_ended(candidate)
        score = record.valid.get(self._workspace.metric)
        if score is not None and record.state == "pruned":
            score += lead_over_curves((each for each, _ in self.finished), self._workspace.metric)
        self.sampler.tell(candidate, record.state, score)

    def _name(self, plan: Plan) -> str:
        words = [plan.recipe.name]
        # With many settings, a name keeps to those that have left their first guess.
        usual = self._space.first_guess() if len(self._space.searched) > _MOST_IN_A_NAME else {}
        for name, value in plan.settings.items():
            if name in usual and usual[name] == value:
                continue
            if (name in self._space.searched or name in SCOUTING) and name not in ("method", "lineage"):
                shown = f"{value:.3g}" if isinstance(value, float) else label(name, value)
                words.append(f"{_SHORT_NAMES.get(name, name.rpartition('.')[2])}={shown}")
        return " · ".join(words)

    def _resume(self) -> None:
        """A record counts if today's study would plan the very same stages for its settings."""
        workspace, counted = self._workspace, set()
        for record in workspace.records.all:
            if record.key not in counted and (candidate := self._candidate_of(record)):
                counted.add(record.key)
                self.sampler.start(candidate)
                self._count(record, candidate)
                workspace.recall(record, candidate.plan)
            else:
                workspace.set_aside(record)
        if counted:
            workspace.note(f"Resuming after {len(counted)} trials.")
        if stale := len(workspace.records.all) - len(counted):
            workspace.note(f"{stale} earlier trials don't count: their data or settings aren't this study's.")

    def _candidate_of(self, record: Record) -> Candidate | None:
        if (point := self._space.locate(record.settings)) is None:
            return None
        plans = (self._workspace.plan(self._space.settings_at(point) | extra) for extra in ({}, SCOUTING))
        return next((Candidate(point, plan) for plan in plans if plan.goal.key == record.key), None)
