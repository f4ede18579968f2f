"""Finding stretches where one side has slipped against the other, from the sentences' lengths alone."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ROWS_EXAMINED = 100_000
_OFFSETS = (0, *(sign * size for size in range(1, 9) for sign in (1, -1)))
# Short sentences differ widely in length and are still right.
_SLACK = 10
_WINDOW = 20
_TIGHTEST_SPREAD = 0.04
# Costs are negative log-likelihoods. One free translation must not count for much.
_MOST_COST = 4.0
_SWITCH_COST = 10.0
_HANDICAP = 0.2
_LEAST_CORRELATION = 0.6
_PAIRS_TO_JUDGE = 200
_UNRELATED_BELOW = 0.2
Sides = Sequence[tuple[str, str]]
Floats = NDArray[np.float64]


class Stretch(NamedTuple):
    first: int
    last: int
    offset: int
    """Source number `first` belongs with target number `first + offset`."""


def shifted_stretches(pairs: Sides) -> Iterator[Stretch]:
    """Each source is given the offset that best explains its length, and each change of offset costs."""
    if len(pairs) < _WINDOW:
        return
    sources, targets = _log_lengths(pairs)
    gaps = np.stack([np.roll(targets, -offset) - sources for offset in _OFFSETS], axis=1)
    gaps = np.abs(gaps - np.median(gaps[:, 0]))
    windows = gaps[: len(gaps) // _WINDOW * _WINDOW].reshape(-1, _WINDOW, len(_OFFSETS)).mean(axis=1)
    spread = max(float(np.median(windows.min(axis=1))), _TIGHTEST_SPREAD)
    costs = np.minimum(gaps / spread, _MOST_COST) + _HANDICAP * (np.array(_OFFSETS) != 0)
    start = 0
    for state, run in groupby(_cheapest_path(costs)):
        span, offset = slice(start, start := start + len(list(run))), _OFFSETS[state]
        if offset and _correlation(sources[span], np.roll(targets, -offset)[span]) > _LEAST_CORRELATION:
            yield Stretch(max(span.start, -offset), min(span.stop, len(pairs) - offset) - 1, offset)


def look_unrelated(pairs: Sides) -> bool:
    """Whether long sources have no longer targets than short ones, as after a large shift or a sort."""
    if len(pairs) < _PAIRS_TO_JUDGE:
        return False
    sources, targets = _log_lengths(pairs)
    # The words of a glossary are all short, so their lengths say nothing.
    return bool(min(sources.std(), targets.std()) > 0.2) and _correlation(sources, targets) < _UNRELATED_BELOW


def _log_lengths(pairs: Sides) -> Floats:
    lengths = np.array([(len(source), len(target)) for source, target in pairs], dtype=np.float64).T
    # A Chinese character says as much as three Latin letters.
    means = lengths.mean(axis=1, keepdims=True) + 1
    logs: Floats = np.log(lengths * (means.max() / means) + _SLACK)
    return logs


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def _cheapest_path(costs: Floats) -> list[int]:
    """Viterbi's algorithm, starting from no offset."""
    totals = np.full(costs.shape[1], _SWITCH_COST)
    totals[0] = 0
    leaders, switched = [], np.empty(costs.shape, dtype=bool)
    for line, cost in enumerate(costs):
        leaders.append(leader := int(totals.argmin()))
        limit = totals[leader] + _SWITCH_COST
        switched[line] = totals > limit
        totals = np.minimum(totals, limit) + cost
    path = [int(totals.argmin())]
    for line in range(len(costs) - 1, 0, -1):
        path.append(leaders[line] if switched[line, path[-1]] else path[-1])
    return path[::-1]
