"""Ray Tune. A trial holds no core and no GPU: it asks the dispatcher for its stages and reports on them."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from ..cluster.client import RayBuilder
from ..cluster.environment import variables
from ..spaces.distributions import Axis, Range
from ..spaces.nested import Settings
from ..spaces.space import Space
from ..stages.events import CancelledError, StageError
from ..stages.plans import Plan
from ..stages.scratch import scratch_folder
from ..stages.store import Store
from ..stages.task import Task
from .trials import Trials

_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000",
}


@dataclass(frozen=True)
class TrialRunner:
    task: Task
    store: Store
    builder: RayBuilder
    child_seed: int | None

    def validations(self, plan: Plan) -> Iterator[tuple[dict[str, float], float]]:
        """Build a plan, yielding each validation of its last training with the share of steps taken."""
        with closing(self.builder.watch([plan.goal])) as events:
            for event in events:
                if event.key == plan.model.key and event.progress and event.progress.validation:
                    yield event.progress.validation, event.progress.done / max(event.progress.total, 1)


@dataclass(frozen=True)
class Tunable:
    """For `tune.Tuner(trainable, param_space=space)`."""

    trainable: Callable[[dict[str, Any]], None]
    space: dict[str, Any]
    plan: Callable[[dict[str, Any]], Plan]
    """What a trial's config stands for."""


def tunable_of(space: Space, runner: TrialRunner, metric: str) -> Tunable:
    def plan_of(config: dict[str, Any]) -> Plan:
        return Plan.of(runner.task, space.settings_at(config), runner.child_seed)

    def forebear_trial(config: dict[str, Any]) -> None:
        plan = plan_of(config)
        for point, _ in runner.validations(plan):
            if metric in point:
                tune.report(point)
        # Another study may have scored this very model, and freed it.
        runner.builder.build([plan.model, plan.goal])
        steps = runner.store.facts(plan.model)["steps"]
        tune.report(
            runner.store.facts(plan.goal)["scores"]
            | {"step": steps, "model": runner.store.address(plan.model)}
        )

    return Tunable(
        _weightless(forebear_trial), {name: _domain(axis) for name, axis in space.axes().items()}, plan_of
    )


def _domain(axis: Axis) -> Any:
    if not isinstance(axis, Range):
        return tune.choice(list(axis))
    if axis.whole:
        return (tune.lograndint if axis.log else tune.randint)(int(axis.low), int(axis.high) + 1)
    return (tune.loguniform if axis.log else tune.uniform)(axis.low, axis.high)


def _weightless(trial: Callable[[dict[str, Any]], None]) -> Any:
    # Ray refuses an empty request, and any share of a core would keep a worker from that core.
    return tune.with_resources(trial, tune.PlacementGroupFactory([{"memory": 2**20}]))


def run_trials(trials: Trials, runner: TrialRunner, concurrency: int) -> None:
    def trial(config: dict[str, Settings]) -> None:
        failure = None
        try:
            for point, progress in runner.validations(
                Plan.of(runner.task, config["settings"], runner.child_seed)
            ):
                tune.report({"point": point, "progress": progress})
        except (StageError, CancelledError) as error:
            failure = error
        tune.report({"failure": failure})

    logging.getLogger("ray").setLevel(logging.CRITICAL)
    # The records are the truth, so Tune's own files aren't kept.
    with (
        scratch_folder() as folder,
        variables(_ENVIRONMENT),
        warnings.catch_warnings(action="ignore"),
    ):
        results = tune.Tuner(
            _weightless(trial),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(trials),
                scheduler=_Scheduler(trials),
                num_samples=-1,
                max_concurrent_trials=concurrency,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=str(folder),
                verbose=0,
                callbacks=[_Silent()],
                failure_config=tune.FailureConfig(max_failures=2),
            ),
        ).fit()
    if results.errors:
        raise results.errors[0]


class _Silent(TrialProgressCallback):
    """It takes the place of Tune's own, which prints a line for each trial even at verbosity 0."""

    def on_trial_complete(self, *arguments: Any, **options: Any) -> None:
        pass


class _Unsaved:
    """Tune pickles its searcher and scheduler to restore them, which a fresh Tuner makes needless."""

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class _Searcher(_Unsaved, Searcher):
    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self._trials = trials

    def suggest(self, trial_id: str) -> Any:
        settings = None
        with self._trials.stopping_on_storage_errors():
            settings = self._trials.start(trial_id)
        return Searcher.FINISHED if settings is None else {"settings": settings}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if self._trials.is_running(trial_id):
            self._trials.ended(trial_id, StageError("A trial's process kept failing.", key=""))


class _Scheduler(_Unsaved, FIFOScheduler):
    def __init__(self, trials: Trials) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._trials = trials

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        with self._trials.stopping_on_storage_errors():
            if self._trials.is_running(trial.trial_id):
                return self._decide(trial, result)
        return self.STOP

    def _decide(self, trial: Any, result: dict[str, Any]) -> str:
        if "failure" in result:
            self._trials.ended(trial.trial_id, result["failure"])
            return self.CONTINUE
        # Tune has flattened the result's keys.
        point = {name.removeprefix("point/"): result[name] for name in result if name.startswith("point/")}
        return (
            self.CONTINUE if self._trials.validated(trial.trial_id, point, result["progress"]) else self.STOP
        )
