"""A recipe, planned down to its validation score."""

from dataclasses import dataclass
from functools import cached_property

from ..spaces.nested import Settings, nest
from ..spaces.recipe import Recipe
from .kinds import Fisher, Network, Pretrained, Scores, Training, Translation
from .methods import plan, scores
from .stage import Stage, graph
from .task import Task


@dataclass(frozen=True)
class Plan:
    settings: Settings
    recipe: Recipe
    model: Training
    goal: Scores

    @classmethod
    def of(cls, task: Task, settings: Settings, child_seed: int | None = None) -> "Plan":
        recipe = Recipe.parse(nest(settings))
        model = plan(task, recipe, child_seed)
        used = {name: value for name, value in settings.items() if recipe.uses(name)}
        return cls(used, recipe, model, scores(task, task.child.valid, model))

    @cached_property
    def main_stages(self) -> list[Stage]:
        """Those worth showing: not the vocabularies and the encoding between them."""
        return [stage for stage in graph([self.model]) if isinstance(stage, Network | Fisher | Translation)]


def licences_of(model: Network) -> dict[str, str]:
    """A teacher's and a reverse model's count as much as a parent's."""
    return dict(each for stage in graph([model]) if isinstance(stage, Pretrained) for each in stage.licences)
