"""The lineages that a study tried, as a tree in which each round branches from the one before."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ..spaces.nested import nest
from ..spaces.recipe import Recipe, lineage_name

Path = tuple[str, ...]
_MOST_LINEAGES = 40


def best_by_lineage(trials: Iterable[Mapping[str, Any]], metric: str) -> dict[Path, float]:
    """The best first. A trial from scratch has the empty lineage."""
    best: dict[Path, float] = {}
    for trial in sorted(trials, key=lambda trial: -trial["valid"][metric]):
        recipe = Recipe.parse(nest(trial["settings"]))
        rounds = recipe.lineage if recipe.uses("lineage") else ()
        best.setdefault(tuple(lineage_name([members]) for members in rounds), trial["valid"][metric])
    return dict(list(best.items())[:_MOST_LINEAGES])


def draw_tree(scores: Mapping[Path, float], measure: str) -> Figure:
    nodes = list(dict.fromkeys(path[:depth] for path in scores for depth in range(len(path) + 1)))
    heights: dict[Path, float] = {}
    leaves: list[Path] = []

    def place(node: Path) -> float:
        below = [place(other) for other in nodes if other and other[:-1] == node]
        leaves.extend([] if below else [node])
        return heights.setdefault(node, fmean(below) if below else -len(leaves))

    place(())
    depth = max(map(len, nodes))
    figure = Figure(figsize=(2.6 + 1.9 * depth, max(1.8, 0.42 * len(leaves) + 0.5)), layout="constrained")
    axes = figure.add_subplot()
    low, high = min(scores.values()), max(scores.values())
    scale = ScalarMappable(Normalize(low, high), colormaps["viridis"])
    for node, height in heights.items():
        if node:
            turn = len(node) - 0.5
            start = heights[node[:-1]]
            axes.plot(
                [len(node) - 1, turn, turn, len(node)], [start, start, height, height], color="0.75", zorder=0
            )
        name, score = node[-1] if node else "no parent", scores.get(node)
        level = None if score is None else (score - low) / (high - low or 1)
        box = {
            "boxstyle": "round,pad=0.35",
            "facecolor": "0.93" if level is None else scale.cmap(level),
            "linewidth": 0,
        }
        text = name if score is None else f"{name}  {score:.1f}"
        ink = "white" if level is not None and level < 0.6 else "black"
        axes.text(len(node), height, text, color=ink, bbox=box, ha="center", va="center")
    axes.set(xlim=(-0.4, depth + 0.5), ylim=(-len(leaves) - 0.6, -0.4))
    axes.set_axis_off()
    figure.colorbar(scale, ax=axes, label=f"best {measure}", aspect=max(10, 2 * len(leaves)))
    return figure
