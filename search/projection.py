"""The TSFT paper's t-SNE: do the children represent a target sentence as their parent does?"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..stages.kinds import VECTORS_FILE, OutputDivergence, Pairs, Representations, Training
from ..stages.stage import graph
from .contest import Build, Standing
from .workspace import Workspace


def project(workspace: Workspace, standings: Sequence[Standing], build: Build) -> list[dict[str, Any]]:
    """A panel for each child of the first parent that taught one: only it has pseudo sources."""
    taught = (
        (term.teacher, training.mixture[0])
        for each in standings
        for training in (each.chosen.model, *each.chosen.model.start.models)
        if isinstance(training, Training)
        for term in training.terms
        if isinstance(term, OutputDivergence)
    )
    parent, part = next(taught, (None, None))
    if not parent or not part or not part.teacher_source:
        return []
    pseudo = Pairs(part.teacher_source.text, part.target.text)
    stages = {"": Representations(label="represent the parent", model=parent, pairs=pseudo)}
    for each in standings:
        model, name = each.chosen.model, each.contender.name
        if parent in graph([model]) and (source := model.mixture[0].source):
            pairs = Pairs(source.text, part.target.text)
            stages[name] = Representations(label=f"represent {name}", model=model, pairs=pairs)
    build(list(stages.values()))
    parents, *children = (np.load(workspace.store.folder(stage) / VECTORS_FILE) for stage in stages.values())

    from sklearn.manifold import TSNE

    # One embedding for all, so that the panels share their axes.
    everything = np.concatenate([parents, *children])
    points = TSNE(perplexity=min(30, len(parents) - 1), max_iter=500, random_state=0).fit_transform(
        everything
    )
    parent_points, *child_points = np.split(points.astype(float).round(2), len(stages))
    return [
        {
            "name": name,
            "parent": parent_points.tolist(),
            "child": placed.tolist(),
            "cosine": float(
                np.mean(
                    np.vecdot(parents, child) / np.sqrt(np.vecdot(parents, parents) * np.vecdot(child, child))
                )
            ),
        }
        for name, child, placed in zip(list(stages)[1:], children, child_points, strict=True)
    ]
