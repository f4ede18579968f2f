"""A recipe whose settings may be distributions."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .distributions import (
    Axis,
    Distribution,
    Orderings,
    Pick,
    Point,
    Range,
    is_distribution,
    parse_distribution,
)
from .errors import KeyPath, SettingError
from .nested import Settings, nest
from .recipe import Recipe

_SAMPLING_ORDER = {name: place for place, name in enumerate(Recipe.model_fields)}


class _OutsideError(Exception):
    pass


@dataclass(frozen=True)
class Space:
    fixed: Settings
    searched: Mapping[str, Distribution]
    at: KeyPath
    """Where the recipe stands in the study file."""

    @classmethod
    def parse(cls, flat: Mapping[str, Any], at: KeyPath = ("recipe",)) -> "Space":
        names = sorted(flat, key=lambda name: _SAMPLING_ORDER.get(name.split(".")[0], -1))
        searched = {
            name: parse_distribution(flat[name], (*at, *name.split(".")))
            for name in names
            if is_distribution(flat[name])
        }
        space = cls({name: flat[name] for name in names if name not in searched}, searched, at)
        for settings in space.extremes():
            space.recipe(settings)
        return space

    def recipe(self, settings: Settings) -> Recipe:
        return Recipe.parse(nest(settings), self.at)

    def extremes(self) -> Iterator[Settings]:
        """Settings that between them hold every choice and both ends of every range."""
        first = self.fixed | {name: among.extremes()[0] for name, among in self.searched.items()}
        yield first
        for name, among in self.searched.items():
            yield from (first | {name: value} for value in among.extremes()[1:])

    def axes(self) -> dict[str, Axis]:
        return {axis: on for name, among in self.searched.items() for axis, on in among.axes(name).items()}

    def draw(self, pick: Pick) -> Settings:
        """Sample one recipe's settings. Those that it would ignore are not sampled, and are left out."""
        settings = dict(self.fixed)
        for name, among in self.searched.items():
            if self.recipe(settings).uses(name):
                settings[name] = among.draw(name, pick)
        recipe = self.recipe(settings)
        return {name: value for name, value in settings.items() if recipe.uses(name)}

    def settings_at(self, point: Point) -> Settings:
        return self.draw(lambda name, _: point[name])

    def first_guess(self) -> Point:
        """Each setting's `first`, or else the recipe's default, on each axis that holds it."""
        recipe, axes = Recipe(), self.axes()
        point: Point = {}
        for name, among in self.searched.items():
            if not isinstance(among, Orderings) and (name != "lineage" or among.first is not None):
                point |= among.locate(name, recipe.value(name) if among.first is None else among.first)
        return {name: value for name, value in point.items() if value in axes[name]}

    def guesses(self) -> Point:
        """The part of the first guess that the space states with `first`."""
        searched = self.searched.items()
        stated = {name for name, among in searched if getattr(among, "first", None) is not None}
        return {name: value for name, value in self.first_guess().items() if name in stated}

    def locate(self, settings: Settings) -> Point | None:
        """The point whose searched settings are these, if the space has one."""
        point: Point = {}

        def pick(name: str, axis: Axis) -> Any:
            if wanted[name] not in axis:
                raise _OutsideError
            return point.setdefault(name, wanted[name])

        with suppress(_OutsideError, SettingError):
            recipe = self.recipe(settings)
            wanted: Point = {}
            for name, among in self.searched.items():
                wanted |= among.locate(name, settings.get(name, recipe.value(name)))
            self.draw(pick)
            return point
        return None

    def points(self) -> Iterator[Point]:
        """Every point, lazily. A continuous range stands in with its lower end."""
        unfinished: list[Point] = [{}]
        while unfinished:
            point = unfinished.pop()

            def pick(name: str, axis: Axis, point: Point = point) -> Any:
                if name not in point:
                    first, *others = _values(axis)
                    unfinished.extend(point | {name: other} for other in reversed(others))
                    point[name] = first
                return point[name]

            self.draw(pick)
            yield point


def _values(axis: Axis) -> list[Any]:
    if not isinstance(axis, Range):
        return list(axis)
    return list(range(int(axis.low), int(axis.high) + 1)) if axis.whole else [axis.low]
