"""What a searched setting may be drawn from."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, StrictInt, model_validator

from .errors import KeyPath
from .recipe import Recipe, lineage_name
from .section import Count, Section

Scalar = str | int | float | bool | None
Point = dict[str, Scalar]
"""A sampler's view of a recipe: a flat value for each axis."""


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    whole: bool = False

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


Axis = Range | tuple[Scalar, ...]
Pick = Callable[[str, Axis], Any]
"""Chooses a value on the named axis. An axis is the same at every call, so any sampler can do it."""


_Ends = tuple[float, float]
_Number = StrictInt | float
_WholeEnds = tuple[StrictInt, StrictInt]


class Interval(Section):
    """`{float: [0.5, 8], log: true}` or `{int: [0, 3]}`, ends included."""

    float: _Ends | None = None
    int: _WholeEnds | None = None
    log: bool = False
    first: _Number | None = None

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if bool(self.float) == bool(self.int):
            raise ValueError("give either `float: [low, high]` or `int: [low, high]`.")
        low, high = self.extremes()
        if low > high:
            raise ValueError(f"the range runs backwards: write [{high}, {low}].")
        if self.log and low <= 0:
            raise ValueError("a log scale needs a lower end above 0. To try 0 too, use `choice`.")
        if self.first is not None and not low <= self.first <= high:
            raise ValueError(f"`first` must lie in the range, from {low} to {high}.")
        return self

    def extremes(self) -> list[Any]:
        return list(self.float or self.int or ())

    def axes(self, name: str) -> dict[str, Axis]:
        low, high = self.extremes()
        return {name: Range(low, high, log=self.log, whole=self.int is not None)}

    def draw(self, name: str, pick: Pick) -> Any:
        return pick(name, self.axes(name)[name])

    def locate(self, name: str, value: Any) -> Point:
        return {name: value}


class Choice(Section):
    """`{choice: [0, 1, 10]}`."""

    choice: Annotated[list[Any], Field(min_length=1)]
    first: Any = None

    @model_validator(mode="after")
    def _check_first(self) -> Self:
        if self.first is not None and self.first not in self.choice:
            raise ValueError("`first` must be one of the choices.")
        return self

    def extremes(self) -> list[Any]:
        return self.choice

    def axes(self, name: str) -> dict[str, Axis]:
        return {name: tuple(self._by_label(name))}

    def draw(self, name: str, pick: Pick) -> Any:
        return self._by_label(name)[pick(name, self.axes(name)[name])]

    def locate(self, name: str, value: Any) -> Point:
        return {name: label(name, value)}

    def _by_label(self, name: str) -> dict[Scalar, Any]:
        return {label(name, value): value for value in self.choice}


_UNUSED = "unused"
# No parent can have this name.
_START = "first.model"


class Orderings(Section):
    """Every lineage of up to `max_rounds` rounds that uses each of these parents at most once.

    Rounds are counted back from the child, because the last one matters most: what a sampler learns
    about it then holds for lineages of any length. The axes grow with the number of parents or
    rounds, never with the number of lineages.
    """

    orderings: list[str]
    starts: list[str] = Field(default_factory=list)
    """Pretrained parents, of which one may come before the rounds."""
    max_rounds: Count = 2
    joint: bool = False

    @model_validator(mode="after")
    def _check_parents(self) -> Self:
        if not self.orderings + self.starts:
            raise ValueError("list at least one parent under `orderings`.")
        if len(set(self.orderings)) < len(self.orderings):
            raise ValueError("`orderings` names a parent twice. Use `choice` for lineages that repeat one.")
        return self

    @property
    def _places(self) -> list[str]:
        rounds = min(self.max_rounds, len(self.orderings))
        return ["last", *(f"last-{back}" for back in range(1, rounds))][:rounds]

    def extremes(self) -> list[Any]:
        return [lineage for lineage in (self.orderings, *([start] for start in self.starts)) if lineage]

    def axes(self, name: str) -> dict[str, Axis]:
        axes: dict[str, Axis] = {f"{name}.{_START}": (*self.starts, _UNUSED)} if self.starts else {}
        if self.joint:
            return axes | {f"{name}.{parent}": (*self._places, _UNUSED) for parent in self.orderings}
        return axes | {
            f"{name}.{place}": (*self.orderings, *[_UNUSED] * (place != "last" or bool(self.starts)))
            for place in self._places
        }

    def draw(self, name: str, pick: Pick) -> Any:
        picked = {axis.removeprefix(f"{name}."): pick(axis, on) for axis, on in self.axes(name).items()}
        start = [parent for parent in [picked.pop(_START, _UNUSED)] if parent != _UNUSED]
        if self.joint:
            rounds = [[parent for parent in picked if picked[parent] == place] for place in self._places]
        else:
            rounds = [[parent] for parent in dict.fromkeys(picked.values()) if parent != _UNUSED]
        used = [members[0] if len(members) == 1 else members for members in reversed(rounds) if members]
        return start + used or (self.orderings + self.starts)[:1]

    def locate(self, name: str, value: Any) -> Point:
        point: Point = dict.fromkeys(self.axes(name), _UNUSED)
        lineage = Recipe.parse({"lineage": value}).lineage
        if lineage and lineage[0][0].parent in self.starts:
            point[f"{name}.{_START}"], lineage = lineage[0][0].parent, lineage[1:]
        for place, members in zip(self._places, reversed(lineage), strict=False):
            for member in members:
                axis, choice = (member.parent, place) if self.joint else (place, member.parent)
                point[f"{name}.{axis}"] = choice
        return point


Distribution = Interval | Choice | Orderings
_KINDS: Mapping[str, type[Distribution]] = {
    "float": Interval,
    "int": Interval,
    "choice": Choice,
    "orderings": Orderings,
}


def is_distribution(written: object) -> bool:
    return isinstance(written, Mapping) and any(kind in written for kind in _KINDS)


def parse_distribution(written: Mapping[str, Any], at: KeyPath) -> Distribution:
    return next(kind for key, kind in _KINDS.items() if key in written).parse(written, at)


def label(name: str, value: Any) -> Scalar:
    """A setting's value as samplers and MLflow want it: a number or a short text."""
    if name in ("lineage", "teacher", "reverse_lineage"):
        return lineage_name(Recipe.parse({"lineage": value}).lineage)
    return value if isinstance(value, Scalar) else json.dumps(value)
