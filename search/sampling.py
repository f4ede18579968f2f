"""Choosing the next trial. Optuna proposes; with TPE, the proposal that gains most for its cost runs."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from math import exp, inf, log
from random import Random
from typing import Any, NamedTuple

import optuna
from optuna.trial import TrialState

from ..spaces.distributions import Axis, Point, Range
from ..spaces.nested import Settings
from ..spaces.space import Space
from ..stages.cost import flops
from ..stages.plans import Plan
from ..stages.stage import Stage, graph
from ..stages.store import Store
from .forecast import WITH_TRENDS, Forecast, Option
from .neighbours import lineage_points
from .ranking import Ranked

_PROPOSALS = 4
_SHORTLIST = 24
_PROMISING_LINEAGES = 4
_MOST_PLANNED = 120
_RANDOM_TRIES = 100
_MOST_IN_FORECAST = 150
_COST_EXPONENT = 0.5
_UNPROMISING_BELOW = 0.1
SCOUTING = {"parent_budget": 0.25}
"""What a trial adds to its settings to try a lineage cheaply."""

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)

_SAMPLERS: dict[str, Callable[[int], optuna.samplers.BaseSampler]] = {
    "tpe": lambda seed: optuna.samplers.TPESampler(seed=seed, n_startup_trials=5, group=True),
    "random": optuna.samplers.RandomSampler,
    "grid": optuna.samplers.RandomSampler,
    "gp": lambda seed: optuna.samplers.GPSampler(seed=seed, warn_independent_sampling=False),
    "qmc": lambda seed: optuna.samplers.QMCSampler(seed=seed, scramble=True, warn_independent_sampling=False),
    "nsgaii": lambda seed: optuna.samplers.NSGAIISampler(seed=seed, population_size=8),
}


@dataclass(frozen=True)
class Candidate:
    point: Point
    plan: Plan

    @property
    def option(self) -> Option:
        return Option(self.point, self.plan.recipe)


class _Prospect(NamedTuple):
    point: Point
    settings: Settings
    gain: float
    chance: float


def cost_in(store: Store) -> Callable[[Stage], float]:
    return lambda goal: sum(map(flops, store.missing([goal])))


def suggest(trial: optuna.Trial, name: str, axis: Axis) -> Any:
    if not isinstance(axis, Range):
        return trial.suggest_categorical(name, axis)
    if axis.whole:
        return trial.suggest_int(name, int(axis.low), int(axis.high), log=axis.log)
    return trial.suggest_float(name, axis.low, axis.high, log=axis.log)


class Sampler:
    def __init__(
        self,
        space: Space,
        kind: str,
        seed: int,
        *,
        ranking: Sequence[Ranked],
        plan: Callable[[Settings], Plan],
        cost: Callable[[Stage], float],
    ) -> None:
        """`cost` is of all that the store lacks of a stage and its upstream."""
        self._space, self._kind, self._plan, self._cost = space, kind, plan, cost
        self._ranked = [each.name for each in ranking]
        self._forecast = Forecast(ranking, space.axes(), space.guesses())
        self._random = Random(seed)
        self.study = optuna.create_study(direction="maximize", sampler=_SAMPLERS[kind](seed))
        self._every_point = space.points()
        self._taken: set[str] = set()
        self._running: dict[str, tuple[Candidate, optuna.Trial]] = {}
        self._tried: list[tuple[Candidate, float]] = []

    def ask(self, affordable: float = inf) -> Candidate | None:
        """None once the space is used up. With TPE, a trial costs no more than is affordable, if it can."""
        if self._kind == "tpe" and (best := self._best_value(affordable)):
            self.start(best)
            return best
        if self._kind == "grid":
            points: Iterable[Point] = self._every_point
        else:
            trial = self.study.ask()
            proposed = self._candidate(self._propose(trial))
            if self._is_new(proposed):
                self._register(proposed, trial)
                return proposed
            self.study.tell(trial, state=TrialState.FAIL)
            points = chain([{}] * _RANDOM_TRIES, self._every_point)
        if fresh := next(filter(self._is_new, map(self._candidate, points)), None):
            self.start(fresh)
        return fresh

    def start(self, candidate: Candidate) -> None:
        self.study.enqueue_trial(candidate.point)
        trial = self.study.ask()
        self._propose(trial)
        self._register(candidate, trial)

    def tell(self, candidate: Candidate, state: str, score: float | None) -> None:
        """A pruned trial's score is its best so far. A failed one has none."""
        _, trial = self._running.pop(candidate.plan.goal.key)
        if state == "pruned" and score is not None:
            trial.report(score, 0)
        told = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}.get(state, TrialState.FAIL)
        self.study.tell(trial, score if state == "complete" else None, told)
        if score is not None:
            self._tried.append((candidate, score))
        elif state == "failed" and self._tried:
            self._tried.append((candidate, min(score for _, score in self._tried)))

    def importances(self) -> dict[str, float]:
        """Each searched setting's share, the largest first. A lineage's axes count as one setting."""
        if len({trial.value for trial in self.study.get_trials(states=[TrialState.COMPLETE])}) < 4:
            return {}
        with warnings.catch_warnings(action="ignore"):
            by_axis = optuna.importance.get_param_importances(self.study)
        shares = {
            name: sum(by_axis.get(axis, 0.0) for axis in among.axes(name))
            for name, among in self._space.searched.items()
        }
        return {name: float(shares[name]) for name in sorted(shares, key=shares.__getitem__, reverse=True)}

    def _register(self, candidate: Candidate, trial: optuna.Trial) -> None:
        self._taken.add(candidate.plan.goal.key)
        self._running[candidate.plan.goal.key] = (candidate, trial)

    def _is_new(self, candidate: Candidate) -> bool:
        return candidate.plan.goal.key not in self._taken

    def _propose(self, trial: optuna.Trial) -> Point:
        self._space.draw(lambda name, axis: suggest(trial, name, axis))
        return dict(trial.params)

    def _complete(self, given: Point) -> tuple[Point, Settings]:
        """The point without the axes that its recipe ignores, and with random values on any that it lacks."""
        point: Point = {}

        def pick(name: str, axis: Axis) -> Any:
            return point.setdefault(name, given[name] if name in given else _random_value(axis, self._random))

        return point, self._space.draw(pick)

    def _candidate(self, given: Point) -> Candidate:
        point, settings = self._complete(given)
        return Candidate(point, self._plan(settings))

    def _proposals(self) -> Iterator[Point]:
        if not self._taken or self._space.guesses():
            yield self._space.first_guess()
        if not self._taken:
            return
        others = self._space.searched.keys() - {"lineage"}
        for _ in range(_PROPOSALS if others else 1):
            trial = self.study.ask()
            yield self._propose(trial)
            # Optuna ignores a failed trial. The one that is chosen is entered again.
            self.study.tell(trial, state=TrialState.FAIL)
        if others and self._tried:
            yield max(self._tried, key=lambda tried: tried[1])[0].point

    def _best_value(self, affordable: float) -> Candidate | None:
        """If nothing is affordable, the cheapest."""
        # Planning is the slow part, so only the likeliest are planned and costed.
        planned = (
            (Candidate(each.point, self._plan(each.settings)), each) for each in self._likeliest(affordable)
        )
        shortlist, cheapest = [], None
        for candidate, prospect in islice((each for each in planned if self._is_new(each[0])), _MOST_PLANNED):
            cost = 1 + self._cost(candidate.plan.model)
            if cost <= affordable:
                # Under a time limit, the first trial is the best that fits, whatever it costs.
                exponent = _COST_EXPONENT if self._taken or affordable == inf else 0
                merit = not self._would_wait(candidate), prospect.gain / cost**exponent
                shortlist.append((merit, prospect.chance, candidate))
            elif not cheapest or cost < cheapest[0]:
                cheapest = cost, candidate
            if len(shortlist) == _SHORTLIST:
                break
        if not shortlist:
            return cheapest and cheapest[1]
        _, chance, chosen = max(shortlist, key=lambda each: each[0])
        return self._scouted(chosen) if chance < _UNPROMISING_BELOW else chosen

    def _likeliest(self, affordable: float) -> list[_Prospect]:
        """Optuna's proposals on lineages near the best ones. With a time limit, the first at each scale."""
        lineages: list[Point] = [{}]
        if among := self._space.searched.get("lineage"):
            known = (each for each, _ in (*self._best_first(), *self._running.values()))
            seen = dict.fromkeys(each.plan.recipe.lineage for each in known)
            lineages += lineage_points(among, self._ranked, list(seen)[:_PROMISING_LINEAGES])
        likeliest = self._prospects([proposal | each for proposal in self._proposals() for each in lineages])
        if affordable < inf and (rescaled := self._rescaled(likeliest[0].point)):
            others = likeliest[: _MOST_PLANNED - len(rescaled)]
            return self._prospects([*rescaled, *(each.point for each in others)])
        return likeliest

    def _best_first(self) -> list[tuple[Candidate, float]]:
        return sorted(self._tried, key=lambda tried: -tried[1])[:_MOST_IN_FORECAST]

    def _prospects(self, points: Sequence[Point]) -> list[_Prospect]:
        """The largest expected gain first."""
        drawn = list(map(self._complete, points))
        gains, chances = self._forecast(
            [Option(point, self._space.recipe(settings)) for point, settings in drawn],
            [(candidate.option, score) for candidate, score in self._best_first()],
            [candidate.option for candidate, _ in self._running.values()],
        )
        prospects = (
            _Prospect(point, settings, gain, chance)
            for (point, settings), gain, chance in zip(drawn, gains, chances, strict=True)
        )
        return sorted(prospects, key=lambda each: -each.gain)

    def _rescaled(self, point: Point) -> list[Point]:
        """The point at every size of model and length of training that the space offers."""
        searched = self._space.searched.items()
        scales = {name: among.extremes() for name, among in searched if name in WITH_TRENDS}
        combinations = product(*scales.values()) if scales else ()
        return [point | dict(zip(scales, values, strict=True)) for values in combinations]

    def _would_wait(self, candidate: Candidate) -> bool:
        """Whether every training that it lacks is one that running trials lack too, or comes after one."""
        theirs = {stage for each, _ in self._running.values() for stage in each.plan.main_stages}
        lacking = {
            stage for stage in candidate.plan.main_stages if theirs and flops(stage) and self._cost(stage)
        }
        return bool(lacking) and all((lacking & theirs).intersection(graph([stage])) for stage in lacking)

    def _scouted(self, candidate: Candidate) -> Candidate:
        """The same recipe on cheaper parents, if that saves most of its cost and hasn't been tried."""
        if "lineage" not in self._space.searched or "parent_budget" in candidate.plan.settings:
            return candidate
        scout = Candidate(candidate.point, self._plan(candidate.plan.settings | SCOUTING))
        tried = [each for each, _ in (*self._tried, *self._running.values())]
        known = any(each.plan.recipe.lineage == scout.plan.recipe.lineage for each in tried)
        worth_it = (
            self._is_new(scout)
            and not known
            and self._cost(scout.plan.model) < self._cost(candidate.plan.model) / 2
        )
        return scout if worth_it else candidate


def _random_value(axis: Axis, random: Random) -> Any:
    if not isinstance(axis, Range):
        return random.choice(axis)
    if axis.whole:
        return random.randint(int(axis.low), int(axis.high))
    value = (
        exp(random.uniform(log(axis.low), log(axis.high)))
        if axis.log
        else random.uniform(axis.low, axis.high)
    )
    return min(max(value, axis.low), axis.high)
