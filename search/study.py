"""The ways to run a study."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

from ..cluster.local import LocalBuilder
from ..spaces.errors import InputError, SettingError
from ..spaces.loading import Study, load_study, located_in
from ..spaces.locations import settled
from ..spaces.space import Space
from ..stages.events import CancelledError
from ..stages.kinds import Training
from ..stages.plans import Plan
from ..stages.records import Record
from ..stages.stage import graph
from .budget import Budget
from .contest import Build, Contender, baselines, build_runs, finalists
from .observer import Observer
from .result import Result, conclude
from .workspace import Workspace, open_workspace

# `train` must run where Ray and Optuna aren't installed, so they are imported where they are used.
if TYPE_CHECKING:
    from ..cluster.client import RayBuilder
    from .tuning import Tunable

Place = str | Path


def train(
    study: Study | Place, out: Place, *, store: Place | None = None, observer: Observer | None = None
) -> Result:
    """Train the study's fixed recipe, or those that it compares. One worker means this process."""
    with _opened(study, out, store, observer) as workspace:
        contenders = _fixed_contenders(workspace)
        plans = [plan for contender in contenders for plan in contender.runs]
        if all((stage.schedule.workers or 1) == 1 for stage in _trainings(plans)):
            builder = LocalBuilder(workspace.store, workspace.file.resources.precision, workspace.on_event)
            return _run_fixed(workspace, contenders, builder.build)
        with _on_ray(workspace, plans) as on_ray:
            return _run_fixed(workspace, contenders, on_ray.build)


def search(
    study: Study | Place, out: Place, *, store: Place | None = None, observer: Observer | None = None
) -> Result:
    """Search the study's space on Ray. Called again on the same folder, it resumes."""
    with _opened(study, out, store, observer) as workspace:
        if space := workspace.study.space:
            with _on_ray(workspace, _kinds_of_plan(workspace, space)) as builder:
                return _search(workspace, space, builder)
        contenders = _fixed_contenders(workspace)
        with _on_ray(workspace, [plan for each in contenders for plan in each.runs]) as builder:
            return _run_fixed(workspace, contenders, builder.build)


@contextmanager
def tunable(study: Study | Place, out: Place, *, store: Place | None = None) -> Iterator["Tunable"]:
    """The study's trainable and space, for a `tune.Tuner` of your own to run inside the `with` block."""
    with _opened(study, out, store, None) as workspace:
        if not (space := workspace.study.space):
            raise SettingError(("compare",), "Tune needs a space: replace this with `recipe`.")
        with _on_ray(workspace, _kinds_of_plan(workspace, space)) as builder:
            from .tuning import TrialRunner, tunable_of

            runner = TrialRunner(workspace.task, workspace.store, builder, workspace.file.child_seed)
            yield tunable_of(space, runner, workspace.metric)
        workspace.hold_all_trained()


@contextmanager
def _opened(
    study: Study | Place, out: Place, store: Place | None, observer: Observer | None
) -> Iterator[Workspace]:
    study = study if isinstance(study, Study) else load_study(study)
    places = settled(out, "--out"), settled(store, "--store") if store else None
    with located_in(study.path), open_workspace(study, *places, observer or Observer()) as workspace:
        yield workspace


@contextmanager
def _on_ray(workspace: Workspace, plans: Iterable[Plan]) -> Iterator["RayBuilder"]:
    from ..cluster.session import ray_session

    with ray_session():
        from ..cluster.client import dispatching

        with dispatching(
            workspace.store, workspace.file, _trainings(plans), workspace.hold_name, workspace.on_event
        ) as builder:
            yield builder


def _kinds_of_plan(workspace: Workspace, space: Space) -> list[Plan]:
    """Between them, they have every request for resources that the search can make."""
    rivals = baselines(workspace, space)
    return [*map(workspace.plan, space.extremes()), *(each.runs[0] for each in rivals)]


def _trainings(plans: Iterable[Plan]) -> list[Training]:
    return [stage for plan in plans for stage in plan.main_stages if isinstance(stage, Training)]


def _search(workspace: Workspace, space: Space, builder: "RayBuilder") -> Result:
    from .trials import Trials
    from .tuning import TrialRunner, run_trials

    settings = workspace.file.search
    budget = Budget(workspace.started, settings.time)
    trials = Trials(workspace, space, budget, float(builder.capacity.light.gpus))
    if trials.wants_more:
        runner = TrialRunner(workspace.task, workspace.store, builder, workspace.file.child_seed)
        at_once = max(builder.capacity.at_once(workspace.plan(each).model) for each in space.extremes())
        with budget.cancelling(lambda: trials.must_stop, builder.cancel_all):
            # The trials beyond what can run have their stages queued when a worker comes free.
            run_trials(trials, runner, settings.concurrency or at_once + ceil(at_once / 4))
    if trials.fault:
        raise trials.fault

    contenders = finalists(workspace, trials.finished)
    contenders += baselines(workspace, space, contenders[0].trial) if contenders else []
    # Seed by seed, so that if time runs out the contenders have had equal turns.
    runs = sorted((plan for each in contenders for plan in each.runs), key=lambda plan: plan.model.seed)
    runs = [each.trial for each in contenders if each.trial] + runs
    trials.retention.free(runs)
    if not budget.spent():
        with budget.cancelling(budget.spent, builder.cancel_all), suppress(CancelledError):
            for failure in set(build_runs(runs, builder.build).values()):
                workspace.note(f"A run is left out of the means: {failure}")
    # Again, for a pruned trial whose stage had not yet stopped.
    trials.retention.free(runs)
    if budget.spent() and workspace.store.missing(plan.goal for plan in runs):
        workspace.note(
            "The study was stopped before all reruns and baselines were done. The same command adds them."
        )
    return conclude(
        workspace,
        contenders,
        [record for record, _ in trials.finished],
        builder.build,
        complete=not budget.spent(),
        importance=trials.sampler.importances(),
        interrupted=budget.interrupted,
    )


def _fixed_contenders(workspace: Workspace) -> list[Contender]:
    file, space = workspace.file, workspace.study.space
    if space and space.searched:
        name = next(iter(space.searched))
        raise SettingError(("recipe", name), "`train` needs one value here. Fix it, or use `search`.")
    named = {space.recipe(space.fixed).name: space} if space else workspace.study.compared
    first = file.seed if file.child_seed is None else file.child_seed
    return [
        Contender(
            name, "recipe", [workspace.plan(each.fixed, seed) for seed in range(first, first + file.seeds)]
        )
        for name, each in named.items()
    ]


def _run_fixed(workspace: Workspace, contenders: list[Contender], build: Build) -> Result:
    runs = [(each.name, plan) for each in contenders for plan in each.runs]
    for earlier in workspace.records.all:
        if not _still_compares(workspace, earlier):
            workspace.set_aside(earlier)
    workspace.hold(graph(plan.goal for _, plan in runs))
    failures = build_runs([plan for _, plan in runs], build)
    known = {(record.key, record.name, record.state): record for record in workspace.records.all}
    records: list[Record] = []
    for name, plan in runs:
        failure = failures.get(plan.goal)
        if record := known.get((plan.goal.key, name, "failed" if failure else "complete")):
            workspace.recall(record, plan)
        elif failure:
            record = workspace.record(plan, name, time.time(), 0, state="failed", reason=str(failure))
        else:
            build([plan.model])
            seconds = workspace.store.facts(plan.model)["seconds"]
            record = workspace.record(plan, name, time.time() - seconds, seconds)
        records.append(record)
    return conclude(workspace, contenders, records, build)


def _still_compares(workspace: Workspace, record: Record) -> bool:
    """Whether today's data would give the record's recipe the very same stages."""
    try:
        return workspace.plan(record.settings, record.seed).goal.key == record.key
    except InputError:
        return False
