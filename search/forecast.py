"""A Gaussian process over recipes, which says how much trying one is expected to gain.

A lineage's score is modelled as a sum over its parents: an effect for being in it, and one for being in
its last round. So a few trials teach "tr last is good" and "fi is useless" for every lineage at once.
Before any trial, the ranking and the amount of data stand in. All spreads are in points of the metric.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import log, log1p, log2, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from ..spaces.distributions import Axis, Point, Range
from ..spaces.recipe import SCALE, Recipe, lineage_name
from ..spaces.study import SIZES
from .ranking import Ranked

Floats = NDArray[np.float64]

WITH_TRENDS = (*SCALE, "back_translation")
"""The settings that trade compute for score."""
_LEVEL_SPREAD = 50.0
_PARENT_SPREAD = 0.8
_LINEAGE_SPREAD = 0.7
_SETTINGS_SPREAD = 1.5
_SEED_SPREAD = 0.7


@dataclass(frozen=True)
class Trend:
    """A feature's effect on the score before any trial, and how far off that may be."""

    mean: float
    spread: float


_MERIT_OF_LAST_ROUND = Trend(2.0, 1.5)
_MERIT_OF_ANY_ROUND = Trend(2.0, 1.5)
_LOG_PAIRS = Trend(1.0, 1.0)
_PARENT_BUDGET = Trend(1.5, 1.0)
_CHILD_BUDGET = Trend(1.2, 1.0)
_DOUBLED_WIDTH = Trend(3.5, 2.0)
_BACK_TRANSLATION = Trend(3.0, 2.0)
_EACH_GUESS_LEFT = Trend(-0.5, 0.5)
_TRENDS = (
    _MERIT_OF_LAST_ROUND,
    _MERIT_OF_ANY_ROUND,
    _LOG_PAIRS,
    _PARENT_BUDGET,
    _CHILD_BUDGET,
    _DOUBLED_WIDTH,
    _BACK_TRANSLATION,
    _EACH_GUESS_LEFT,
)


@dataclass(frozen=True)
class Option:
    point: Point
    recipe: Recipe


class Forecast:
    def __init__(self, ranking: Sequence[Ranked], axes: Mapping[str, Axis], guesses: Point) -> None:
        """`guesses` are the values that the space says are likely to be best."""
        self._parents = {each.name: each for each in ranking}
        self._top_merit = max((each.merit for each in ranking), default=0) or 1.0
        self._axes = {name: axis for name, axis in axes.items() if name.split(".")[0] != "lineage"}
        # Those that have a trend of their own are left to it.
        self._guesses = {name: guesses[name] for name in self._axes.keys() & guesses.keys() - {*WITH_TRENDS}}

    def __call__(
        self, options: Sequence[Option], tried: Sequence[tuple[Option, float]], running: Sequence[Option]
    ) -> tuple[Floats, Floats]:
        """Each option's expected improvement on the best so far, and its chance of improving at all."""
        everything = [option for option, _ in tried] + [*running, *options]
        done, known = len(tried), len(tried) + len(running)
        mean, covariance = self._prior(everything)
        noise = _SEED_SPREAD**2 * np.eye(len(everything))
        if tried:
            surprise = np.array([score for _, score in tried]) - mean[:done]
            mean = mean + covariance[:, :done] @ np.linalg.solve((covariance + noise)[:done, :done], surprise)
        if not known:
            # With nothing to improve on, all that counts is which is likely to be best.
            return np.exp(mean - mean.max()), np.ones(len(options))
        # A running trial will remove uncertainty, though its score isn't known yet.
        across = covariance[:known, known:]
        explained = (across * np.linalg.solve((covariance + noise)[:known, :known], across)).sum(axis=0)
        spread = np.sqrt(np.maximum(covariance.diagonal()[known:] - explained, 1e-4))
        lead = (mean[known:] - mean[:known].max()) / spread
        return spread * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)), ndtr(lead)

    def _prior(self, options: Sequence[Option]) -> tuple[Floats, Floats]:
        left = self._guesses_left([option.point for option in options])
        features = np.array([self._features(*each) for each in zip(options, left, strict=True)])
        spreads = [trend.spread for trend in _TRENDS] + [_PARENT_SPREAD] * (features.shape[1] - len(_TRENDS))
        scaled = features * spreads
        names = np.array([lineage_name(option.recipe.lineage) for option in options])
        covariance = _LEVEL_SPREAD**2 + scaled @ scaled.T + _LINEAGE_SPREAD**2 * np.equal.outer(names, names)
        if self._axes:
            distance = sum(
                _distances(axis, [o.point.get(name) for o in options]) for name, axis in self._axes.items()
            )
            covariance += _SETTINGS_SPREAD**2 * np.exp(-2 * distance / len(self._axes))
        return features[:, : len(_TRENDS)] @ [trend.mean for trend in _TRENDS], covariance

    def _guesses_left(self, points: Sequence[Point]) -> Floats:
        total = np.zeros(len(points))
        for name, guess in sorted(self._guesses.items()):
            total += _distances(self._axes[name], [guess, *(each.get(name, guess) for each in points)])[0, 1:]
        return total

    def _features(self, option: Option, guesses_left: float) -> list[float]:
        recipe = option.recipe
        lineage = recipe.lineage if recipe.uses("lineage") else ()
        anywhere = {member.parent for members in lineage for member in members} & self._parents.keys()
        last = {member.parent for members in lineage[-1:] for member in members} & anywhere
        merits = [
            max((self._parents[p].merit for p in among), default=0) / self._top_merit
            for among in (last, anywhere)
        ]
        return [
            *merits,
            log1p(sum(self._parents[parent].pairs for parent in anywhere) / 1000),
            _diminishing(recipe.parent_budget),
            _diminishing(recipe.child_budget),
            log2(SIZES[recipe.model or "tiny"].width / SIZES["tiny"].width),
            recipe.back_translation,
            guesses_left,
            *(parent in anywhere for parent in self._parents),
            *((parent in last) / max(len(last), 1) for parent in self._parents),
        ]


def _diminishing(budget: float) -> float:
    """Its logarithm at a quarter and at 1. Below that a model barely learns, and above it gains ever less."""
    return log(4) * (1 - 1 / sqrt(budget))


def _distances(axis: Axis, values: Sequence[object]) -> Floats:
    """From 0 to 1, between each two values. None is a setting that wasn't sampled."""
    if not isinstance(axis, Range):
        labels = np.array([repr(value) for value in values])
        return np.where(np.equal.outer(labels, labels), 0.0, 1.0)
    scale: Callable[[Any], Floats] = np.log if axis.log else np.asarray
    places = scale(np.array(values, dtype=float)) / (scale(axis.high) - scale(axis.low) or 1)
    apart = np.abs(np.subtract.outer(places, places))
    return np.where(np.isnan(apart), np.not_equal.outer(np.isnan(places), np.isnan(places)), apart)
