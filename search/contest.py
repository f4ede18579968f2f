"""The recipes that could win, each over its seeds. The winner is chosen on validation data alone."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from ..spaces.errors import SettingError
from ..spaces.nested import Settings, nest
from ..spaces.recipe import SCALE
from ..spaces.space import Space
from ..stages.events import StageError
from ..stages.methods import can_average
from ..stages.plans import Plan
from ..stages.records import Record
from ..stages.stage import Stage, graph
from .workspace import Workspace

Build = Callable[[Sequence[Stage]], None]


@dataclass(frozen=True)
class Contender:
    name: str
    role: Literal["recipe", "baseline"]
    runs: Sequence[Plan]
    """One for each child seed. They share their parents."""
    trial: Plan | None = None
    """The run that made it a finalist. Its luck doesn't count towards the mean."""


def best_trials(workspace: Workspace, trials: Iterable[tuple[Record, Plan]]) -> list[tuple[Record, Plan]]:
    complete = [(record, plan) for record, plan in trials if record.state == "complete"]
    complete.sort(key=lambda trial: -trial[0].valid[workspace.metric])
    return complete[: workspace.file.search.finalists]


def finalists(workspace: Workspace, trials: Iterable[tuple[Record, Plan]]) -> list[Contender]:
    best = best_trials(workspace, trials)
    found = [
        Contender(record.name, "recipe", _over_fresh_seeds(workspace, plan.settings), plan)
        for record, plan in best
    ]
    # Their average costs no training, since each one's reruns are there.
    alike = [(record, plan) for record, plan in best if can_average(best[0][1].model, plan.model)]
    if len(alike) > 1:
        first, *others = (plan.settings for _, plan in alike)
        settings = first | {"average_with": [nest(each) for each in others]}
        name = f"the average of trials {', '.join(str(record.number) for record, _ in alike)}"
        found.append(Contender(name, "recipe", _over_fresh_seeds(workspace, settings)))
    return found


def baselines(workspace: Workspace, space: Space, best: Plan | None = None) -> list[Contender]:
    """They get the training blocks that the trials got, and the best one's model and budgets."""
    of_the_recipe = {name: value for name, value in space.fixed.items() if "_training." in name}
    scale = {name: value for name, value in (best.settings if best else {}).items() if name in SCALE}
    training = workspace.study.training | of_the_recipe | scale
    recipes: dict[str, Settings] = {"scratch": {"method": "scratch"}}
    wanted = workspace.file.search.baselines
    if workspace.file.parents and set(wanted) - {"scratch"}:
        single = {"method": "tm", "lineage": [workspace.ranking[0].name]}
        recipes["parent"] = single | {"vocabulary": "keep", "child_training.max_steps": 0}
        recipes["single_parent"] = single
        if workspace.task.shared_side == "target":
            # A pretrained parent may have no way to make its pseudo sources.
            with suppress(SettingError):
                recipes["tsft"] = workspace.plan(single | {"method": "tsft"}).settings
    return [
        Contender(name, "baseline", _over_fresh_seeds(workspace, training | settings))
        for name, settings in recipes.items()
        if name in wanted
    ]


def _over_fresh_seeds(workspace: Workspace, settings: Settings) -> list[Plan]:
    first = workspace.plan(settings)
    fresh = range(first.model.seed + 1, first.model.seed + 1 + workspace.file.search.seeds)
    return [workspace.plan(settings, seed) for seed in fresh] or [first]


def build_runs(plans: Sequence[Plan], build: Build) -> dict[Stage, StageError]:
    """Build all that can be built. Returns the goals whose recipes failed."""
    failures: dict[Stage, StageError] = {}
    while True:
        goals = [plan.goal for plan in plans if plan.goal not in failures]
        try:
            build(goals)
        except StageError as error:
            if not error.recipe_at_fault:
                raise
            failures |= {
                goal: error for goal in goals if any(stage.key == error.key for stage in graph([goal]))
            }
        else:
            return failures


@dataclass(frozen=True)
class Standing:
    """A contender whose runs have validation scores."""

    contender: Contender
    runs: Sequence[Plan]
    mean: float
    chosen: Plan
    """Its best model on validation data."""


def standings(workspace: Workspace, contenders: Sequence[Contender]) -> list[Standing]:
    """In the contenders' order. If the reruns were cut short, finalists stand on their trials' scores."""
    store = workspace.store

    def score(plan: Plan) -> float:
        return float(store.facts(plan.goal)["scores"][workspace.metric])

    found = []
    for contender in contenders:
        trial = [contender.trial] if contender.trial and store.has(contender.trial.goal) else []
        if runs := [plan for plan in contender.runs if store.has(plan.goal)] or trial:
            found.append(Standing(contender, runs, fmean(map(score, runs)), max([*trial, *runs], key=score)))
            for plan in runs:
                workspace.use(plan)
    return found
