"""Test scores, once the winner is known, with their intervals and significance."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from math import copysign, hypot, isfinite, sqrt
from statistics import fmean, stdev
from typing import Any

from ..scoring.metrics import Scorer
from ..scoring.significance import SIGNIFICANT, paired_bootstrap
from ..stages.kinds import Scores, Training
from ..stages.methods import scores
from ..stages.plans import licences_of
from ..tracking.tables import METRIC_NAMES
from .contest import Build, Standing
from .workspace import Workspace

COPY = "copy"
Row = dict[str, Any]
_SAMPLES = 8
_BASELINES = {
    COPY: "copying the source",
    "scratch": "training from scratch",
    "parent": "the untouched parent",
    "single_parent": "the top-ranked single parent",
    "tsft": "TSFT with the paper's settings",
}


class Evidence:
    """`rows` has one for each standing, then one for copying. The first test set is the main one."""

    def __init__(
        self, workspace: Workspace, standings: Sequence[Standing], winner: Standing, build: Build
    ) -> None:
        self._workspace, self._store, self._task = workspace, workspace.store, workspace.task
        self._tests = workspace.prepared.tests
        self._main = next(iter(self._tests.values()))
        self.metric = "bleu" if workspace.metric == "bleu" else "chrf"
        self._is_comparison = bool(workspace.study.compared)
        systems = [[each.chosen.model] for each in standings] + [[]]
        build([winner.chosen.model, *self._goals(standings, systems)])

        self.rows = [self._standing_row(each, winner) for each in standings]
        self.rows.append({"name": COPY, "role": "baseline"} | self._system_row())
        self.winner = self.rows[standings.index(winner)]
        outputs = [list(self._store.lines(self._test(*models).hypotheses)) for models in systems]
        # The winner first, which the bootstrap tests the others against.
        first, *others = sorted(
            zip(self.rows, outputs, strict=True), key=lambda each: each[0] is not self.winner
        )
        self._add_significance([first, *others])
        # In a search the question is whether searching paid; in a comparison, whether the winner is clear.
        rivals = [(row, output) for row, output in others if self._is_comparison or row["role"] == "baseline"]
        self.rival, rival_output = max(rivals, key=lambda each: each[0]["valid_mean"])
        self.samples = self._samples(first[1], rival_output)

    def verdict(self) -> str:
        winner, rival, metric = self.winner, self.rival, self.metric
        name, rival_name = (
            _BASELINES[row["name"]] if row["role"] == "baseline" else row["name"] for row in (winner, rival)
        )
        gain = winner["test"][metric] - rival["test"][metric]
        figures = f"{gain:+.1f} {METRIC_NAMES[metric]} on the test set, p = {rival['p_value']:.3f}"
        if rival["name"] == COPY and rival["valid_mean"] >= winner["valid_mean"]:
            return f"No model beats copying the source on validation data. The best is {name}."
        opening = f"No trial beat a baseline: {name} wins" if winner["role"] == "baseline" else f"{name} wins"
        if rival["p_value"] >= SIGNIFICANT or not _holds_over_seeds(gain, winner, rival, metric):
            return f"{opening}, but its difference from {rival_name} is within noise ({figures})."
        if gain < 0:
            return f"{opening} on validation data, but loses to {rival_name} on test data ({figures})."
        return f"{opening}, and beats {rival_name} ({figures})."

    def _goals(
        self, standings: Sequence[Standing], systems: Sequence[Sequence[Training]]
    ) -> Iterator[Scores]:
        for models, pairs in product(systems, (self._task.child.valid, *self._tests.values())):
            yield scores(self._task, pairs, *models)
        for each in standings:
            yield from (self._test(plan.model) for plan in each.runs)
            if self._is_comparison:
                yield self._test(*(plan.model for plan in each.runs))

    def _add_significance(self, systems: Sequence[tuple[Row, list[str]]]) -> None:
        scorer = Scorer(list(self._store.lines(self._main.target)), self._workspace.file.target)
        for (row, _), estimates in zip(
            systems, paired_bootstrap([output for _, output in systems], scorer), strict=True
        ):
            row["interval"] = {name: each.interval for name, each in estimates.items()}
            row["p_values"] = {name: each.p_value for name, each in estimates.items()}
            row["p_value"] = estimates[self.metric].p_value

    def _samples(self, winner: list[str], rival: list[str]) -> list[dict[str, str]]:
        sources, references = (
            list(self._store.lines(text)) for text in (self._main.source, self._main.target)
        )
        return [
            {"source": sources[at], "winner": winner[at], "rival": rival[at], "reference": references[at]}
            for at in range(0, len(sources), max(1, len(sources) // _SAMPLES))[:_SAMPLES]
        ]

    def _test(self, *models: Training) -> Scores:
        return scores(self._task, self._main, *models)

    def _scores(self, stage: Scores) -> dict[str, float]:
        return dict(self._store.facts(stage)["scores"])

    def _system_row(self, *models: Training) -> Row:
        """With one run, the means are that run's scores."""
        valid, test = (
            self._scores(scores(self._task, self._task.child.valid, *models)),
            self._scores(self._test(*models)),
        )
        return {
            "valid": valid,
            "test": test,
            "valid_mean": valid[self._workspace.metric],
            "test_mean": test,
            "tests": {
                name: self._scores(scores(self._task, pairs, *models)) for name, pairs in self._tests.items()
            },
            "signatures": self._store.facts(self._test(*models))["signatures"],
        }

    def _standing_row(self, standing: Standing, winner: Standing) -> Row:
        tested, winners = (
            [self._scores(self._test(plan.model)) for plan in each.runs] for each in (standing, winner)
        )
        by_metric = {name: [each[name] for each in tested] for name in tested[0]}
        row: Row = {
            "name": standing.contender.name,
            "role": standing.contender.role,
            "settings": standing.chosen.settings,
            "licences": licences_of(standing.chosen.model),
            "child_seed": standing.chosen.model.seed,
            **self._system_row(standing.chosen.model),
            "seeds": [plan.model.seed for plan in standing.runs],
            "valid_mean": standing.mean,
            "test_mean": {name: fmean(values) for name, values in by_metric.items()},
            "curve": self._store.facts(standing.chosen.model)["curve"],
        }
        if len(tested) > 1:
            row["test_spread"] = {name: stdev(values) for name, values in by_metric.items()}
            if standing is not winner and len(winners) > 1:
                row["p_value_over_seeds"] = _welch(
                    by_metric[self.metric], [each[self.metric] for each in winners]
                )
            if self._is_comparison:
                row["ensemble"] = self._scores(self._test(*(plan.model for plan in standing.runs)))
        return row


def _holds_over_seeds(gain: float, winner: Row, rival: Row, metric: str) -> bool:
    """The bootstrap sees one model of each. The means must differ the same way, by two standard errors."""
    first, second = (row["test_mean"][metric] for row in (winner, rival))
    errors = [
        row["test_spread"][metric] / sqrt(len(row["seeds"]))
        for row in (winner, rival)
        if "test_spread" in row
    ]
    return bool(copysign(1, gain) * (first - second) > 2 * hypot(*errors))


def _welch(first: Sequence[float], second: Sequence[float]) -> float:
    from scipy.stats import ttest_ind

    # It warns when all seeds score the same, and gives NaN if the two recipes then do too.
    with warnings.catch_warnings(action="ignore"):
        p_value = float(ttest_ind(first, second, equal_var=False).pvalue)
    return p_value if isfinite(p_value) else 1.0
