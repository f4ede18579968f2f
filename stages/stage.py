"""A stage, and the key that says which stages are the same."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any, ClassVar

from pydantic import BaseModel

UNKEYED = {"keyed": False}
"""Metadata of a field that can't change what the stage makes."""
UNKEYED_AT_DEFAULT = {"keyed": "unless default"}
"""Metadata of a field that a released kind gains: the stages in users' stores keep their keys."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage:
    version: ClassVar[int] = 1
    """Raise it in a kind whose output changes for the same settings."""
    label: str = field(metadata=UNKEYED)

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that the output depends on, as JSON, with keys in place of upstream stages."""
        return {name: _as_json(value) for name, value in _keyed_fields(self)}

    @cached_property
    def key(self) -> str:
        return digest_of([self.kind, self.version, self.settings])

    @cached_property
    def upstream(self) -> tuple["Stage", ...]:
        return tuple(dict.fromkeys(_stages_in(tuple(value for _, value in _keyed_fields(self)))))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def graph(goals: Iterable[Stage]) -> list[Stage]:
    """The goals and all that they depend on, each once, upstream first."""
    ordered: dict[Stage, None] = {}

    def visit(stage: Stage) -> None:
        if stage not in ordered:
            for earlier in stage.upstream:
                visit(earlier)
            ordered[stage] = None

    for goal in goals:
        visit(goal)
    return list(ordered)


def _keyed_fields(value: Any) -> Iterator[tuple[str, Any]]:
    for each in fields(value):
        keyed = each.metadata.get("keyed", True)
        if keyed is True or (keyed and getattr(value, each.name) != each.default):
            yield each.name, getattr(value, each.name)


def _as_json(value: Any) -> Any:
    if isinstance(value, Stage):
        return value.key
    if isinstance(value, BaseModel):
        return {name: _as_json(inner) for name, inner in value}
    if is_dataclass(value):
        return {"type": type(value).__name__} | {name: _as_json(v) for name, v in _keyed_fields(value)}
    if isinstance(value, tuple):
        return [_as_json(inner) for inner in value]
    # 4 and 4.0 are one setting.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _stages_in(value: Any) -> Iterator[Stage]:
    if isinstance(value, Stage):
        yield value
    elif isinstance(value, tuple):
        for inner in value:
            yield from _stages_in(inner)
    elif is_dataclass(value):
        yield from _stages_in(tuple(inner for _, inner in _keyed_fields(value)))
