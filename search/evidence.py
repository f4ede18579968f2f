"""Test scores, once the winner is known, with their intervals and significance."""

import warnings
from collections.abc import Sequence
from math import copysign, hypot, isfinite, sqrt
from statistics import fmean, stdev
from typing import Any

from ..scoring.metrics import Scorer
from ..scoring.significance import SIGNIFICANT, paired_bootstrap
from ..stages.kinds import Scores, Training
from ..stages.methods import scores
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
        ensembles = bool(workspace.study.compared)
        systems = [[each.chosen.model] for each in standings] + [[]]
        goals = [
            scores(self._task, pairs, *models)
            for models in systems
            for pairs in (self._task.child.valid, *self._tests.values())
        ]
        for each in standings:
            goals += [self._test(plan.model) for plan in each.runs]
            goals += [self._test(*(plan.model for plan in each.runs))] * ensembles
        build([winner.chosen.model, *goals])

        self.rows = [self._standing_row(each, winner, ensembles) for each in standings]
        self.rows.append({"name": COPY, "role": "baseline"} | self._system_row())
        first = standings.index(winner)
        self.winner = self.rows[first]
        order = [first, *(index for index in range(len(systems)) if index != first)]
        outputs = [list(self._store.lines(self._test(*systems[index]).hypotheses)) for index in order]
        references = list(self._store.lines(self._main.target))
        for index, estimates in zip(
            order, paired_bootstrap(outputs, Scorer(references, workspace.file.target)), strict=True
        ):
            self.rows[index] |= {
                "interval": {name: each.interval for name, each in estimates.items()},
                "p_values": {name: each.p_value for name, each in estimates.items()},
                "p_value": estimates[self.metric].p_value,
            }
        others = [row for row in self.rows if row is not self.winner]
        # In a search the question is whether searching paid; in a comparison, whether the winner is clear.
        rivals = others if ensembles else [row for row in others if row["role"] == "baseline"]
        self.rival = max(rivals, key=lambda row: row.get("valid_mean", row["valid"][workspace.metric]))
        rival_output = outputs[order.index(self.rows.index(self.rival))]
        columns = zip(self._store.lines(self._main.source), outputs[0], rival_output, references, strict=True)
        shown = list(columns)[:: max(1, len(references) // _SAMPLES)][:_SAMPLES]
        self.samples = [
            dict(zip(("source", "winner", "rival", "reference"), each, strict=True)) for each in shown
        ]

    def verdict(self) -> str:
        winner, rival, metric = self.winner, self.rival, self.metric
        name, rival_name = (
            _BASELINES[row["name"]] if row["role"] == "baseline" else row["name"] for row in (winner, rival)
        )
        gain = winner["test"][metric] - rival["test"][metric]
        figures = f"{gain:+.1f} {METRIC_NAMES[metric]} on the test set, p = {rival['p_value']:.3f}"
        if rival["name"] == COPY and rival["valid"][self._workspace.metric] >= winner["valid_mean"]:
            return f"No model beats copying the source on validation data. The best is {name}."
        opening = f"No trial beat a baseline: {name} wins" if winner["role"] == "baseline" else f"{name} wins"
        if rival["p_value"] >= SIGNIFICANT or not _holds_over_seeds(gain, winner, rival, metric):
            return f"{opening}, but its difference from {rival_name} is within noise ({figures})."
        if gain < 0:
            return f"{opening} on validation data, but loses to {rival_name} on test data ({figures})."
        return f"{opening}, and beats {rival_name} ({figures})."

    def _test(self, *models: Training) -> Scores:
        return scores(self._task, self._main, *models)

    def _scores(self, stage: Scores) -> dict[str, float]:
        return dict(self._store.facts(stage)["scores"])

    def _system_row(self, *models: Training) -> Row:
        return {
            "valid": self._scores(scores(self._task, self._task.child.valid, *models)),
            "test": self._scores(self._test(*models)),
            "tests": {
                name: self._scores(scores(self._task, pairs, *models)) for name, pairs in self._tests.items()
            },
            "signatures": self._store.facts(self._test(*models))["signatures"],
        }

    def _standing_row(self, standing: Standing, winner: Standing, ensemble: bool) -> Row:
        tested, winners = (
            [self._scores(self._test(plan.model)) for plan in each.runs] for each in (standing, winner)
        )
        by_metric = {name: [each[name] for each in tested] for name in tested[0]}
        row: Row = {
            "name": standing.contender.name,
            "role": standing.contender.role,
            "settings": standing.chosen.settings,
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
            if ensemble:
                row["ensemble"] = self._scores(self._test(*(plan.model for plan in standing.runs)))
        return row


def _holds_over_seeds(gain: float, winner: Row, rival: Row, metric: str) -> bool:
    """The bootstrap sees one model of each. The means must differ the same way, by two standard errors."""
    first, second = (row["test_mean" if "seeds" in row else "test"][metric] for row in (winner, rival))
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
