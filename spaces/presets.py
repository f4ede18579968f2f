"""Recipes and comparisons that a study file can pick by name."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any, Literal

from ruamel.yaml import YAML

from .errors import KeyPath, SettingError
from .section import suggestion

_EVERY_PARENT = "$parents"


def preset(kind: Literal["recipes", "comparisons"], name: str, parents: Sequence[str], at: KeyPath) -> Any:
    presets = YAML(typ="safe").load((files(__package__) / f"preset_{kind}.yaml").read_bytes())
    if name not in presets:
        raise SettingError(at, f"no preset is called {name!r}. {suggestion(name, presets)}")
    return _with_parents(presets[name], list(parents))


def _with_parents(written: Any, parents: list[str]) -> Any:
    if isinstance(written, dict):
        return {key: _with_parents(value, parents) for key, value in written.items()}
    if isinstance(written, list):
        return [_with_parents(value, parents) for value in written]
    return parents if written == _EVERY_PARENT else written
