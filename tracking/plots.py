"""The report's plots, drawn from a result."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from itertools import accumulate
from textwrap import shorten
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..spaces.distributions import label
from .lineage_tree import best_by_lineage, draw_tree
from .tables import METRIC_NAMES, is_winner

Result = Mapping[str, Any]
_NAMES = METRIC_NAMES | {"loss": "loss"}
# Names are the user's text, in which a dollar sign is no formula.
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


def plots(result: Result) -> list[tuple[str, str]]:
    """A title and an image's data URI for each plot that this study has the data for."""
    with rc_context(_STYLE):
        return [(title, _data_uri(figure)) for draw in _DRAWINGS for title, figure in draw(result)]


def _data_uri(figure: Figure) -> str:
    image = BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _panels(count: int, width: float, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _complete(result: Result) -> list[Mapping[str, Any]]:
    return [trial for trial in result["trials"] if trial["state"] == "complete"]


def _valid(result: Result) -> str:
    return f"validation {_NAMES[result['metric']]}"


def _standings(result: Result) -> Iterator[tuple[str, Figure]]:
    rows = [*result["recipes"], *result["baselines"].values()]
    figure, panels = _panels(2, 4.8, 0.9 + 0.3 * len(rows))
    for axes, metric in zip(panels, ("bleu", "chrf"), strict=True):
        for place, row in enumerate(rows):
            colour = "C2" if is_winner(row, result) else "C0" if row["role"] == "recipe" else "0.5"
            axes.errorbar(row["test"][metric], -place, xerr=row["interval"][metric], fmt="o", color=colour)
        names = [shorten(row["name"], 44, placeholder=" …") * (metric == "bleu") for row in rows]
        axes.set_yticks([-place for place in range(len(rows))], names)
        axes.set(xlabel=f"test {_NAMES[metric]}", ylim=(0.4 - len(rows), 0.6))
    yield "Each system's best seed on the test set, with its 95% interval", figure


def _lineages(result: Result) -> Iterator[tuple[str, Figure]]:
    scores = best_by_lineage(
        (each for each in result["trials"] if result["metric"] in each["valid"]), result["metric"]
    )
    if len(scores) > 1:
        yield "Lineages tried", draw_tree(scores, _valid(result))


def _progress(result: Result) -> Iterator[tuple[str, Figure]]:
    trials = _complete(result)
    if "importance" in result and len(trials) > 1:
        figure, (axes,) = _panels(1, 7)
        spent = accumulate(
            (trial.get("compute_seconds") or trial["seconds"]) / 60 for trial in result["trials"]
        )
        minutes = [
            at for at, trial in zip(spent, result["trials"], strict=True) if trial["state"] == "complete"
        ]
        scores = [trial["valid"][result["metric"]] for trial in trials]
        axes.plot(minutes, scores, "o", alpha=0.5)
        axes.step(minutes, list(accumulate(scores, max)), where="post")
        axes.set(xlabel="minutes of compute, summed over stages", ylabel=_valid(result))
        yield "Best score against compute", figure


def _effects(result: Result) -> Iterator[tuple[str, Figure]]:
    by_setting: dict[str, list[tuple[Any, float]]] = defaultdict(list)
    for trial in _complete(result):
        for name, value in trial["settings"].items():
            by_setting[name].append((label(name, value), trial["valid"][result["metric"]]))
    varied = {name: points for name, points in by_setting.items() if len({value for value, _ in points}) > 1}
    if varied:
        figure, panels = _panels(len(varied), 3.4)
        for axes, (name, points) in zip(panels, varied.items(), strict=True):
            _effect(axes, points)
            axes.set(xlabel=name, ylabel=_valid(result))
        yield "Score against each setting", figure


def _effect(axes: Axes, points: Sequence[tuple[Any, float]]) -> None:
    """A setting with few values gets a place for each, and a mark at each one's mean."""
    values = {value for value, _ in points}
    numeric = all(isinstance(value, int | float) for value in values)
    if numeric and any(isinstance(value, float) for value in values) and len(values) > len(points) * 0.6:
        axes.plot(*zip(*points, strict=True), "o", alpha=0.6)
        axes.set_xscale("log" if min(values) > 0 and max(values) > 10 * min(values) else "linear")
        return
    ordered = sorted(values, key=float if numeric else str)
    for place, value in enumerate(ordered):
        scores = [score for each, score in points if each == value]
        axes.plot([place] * len(scores), scores, "o", color="C0", alpha=0.5)
        axes.plot(place, sum(scores) / len(scores), "_", color="C1", markersize=18, markeredgewidth=2)
    names = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in ordered]
    slanted: Any = {} if numeric else {"rotation": 40, "horizontalalignment": "right"}
    axes.set_xticks(range(len(names)), names, **slanted)
    axes.margins(x=0.2)


def _learning_curves(result: Result) -> Iterator[tuple[str, Figure]]:
    rows = [
        row for row in (*result["recipes"], *result["baselines"].values()) if len(row.get("curve", ())) > 1
    ]
    if rows:
        measures = [name for name in ("bleu", "loss") if all(name in row["curve"][0] for row in rows)]
        figure, panels = _panels(len(measures), 5, 4.2)
        for axes, measure in zip(panels, measures, strict=True):
            for index, row in enumerate(rows):
                steps, values = ([point[name] for point in row["curve"]] for name in ("step", measure))
                axes.plot(steps, values, ("-", "--", ":")[index // 10 % 3], marker=".")
            axes.set(xlabel="step of the last stage", ylabel=f"validation {_NAMES[measure]}")
        figure.legend(
            panels[0].lines,
            [shorten(row["name"], 70, placeholder=" …") for row in rows],
            loc="outside lower center",
            ncols=2,
            frameon=False,
        )
        yield "Learning curves and convergence", figure


def _projection(result: Result) -> Iterator[tuple[str, Figure]]:
    if children := result["projection"]:
        figure, panels = _panels(len(children), 3.4)
        for axes, child in zip(panels, children, strict=True):
            for whose, colour in (("parent", "C0"), ("child", "C3")):
                axes.plot(*zip(*child[whose], strict=True), ".", color=colour, alpha=0.6, label=whose)
            axes.set(title=f"{child['name']} (mean cosine {child['cosine']:.2f})", xticks=[], yticks=[])
        panels[0].legend(frameon=False)
        yield "t-SNE of target sentences: the parent on pseudo sources, and each child", figure


_DRAWINGS: Sequence[Callable[[Result], Iterator[tuple[str, Figure]]]] = (
    _standings,
    _lineages,
    _progress,
    _effects,
    _learning_curves,
    _projection,
)
