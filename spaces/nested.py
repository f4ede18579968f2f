"""Nested mappings of settings, and their flat form with dotted keys."""

from collections.abc import Callable, Mapping
from typing import Any

Settings = dict[str, Any]


def flatten(nested: Mapping[str, Any], is_leaf: Callable[[Any], bool] = lambda _: False) -> Settings:
    flat: Settings = {}
    for key, value in nested.items():
        if isinstance(value, Mapping) and not is_leaf(value):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value, is_leaf).items()}
        else:
            flat[str(key)] = value
    return flat


def assign(nested: Settings, name: str, value: object) -> None:
    """Set a dotted key, replacing whatever is in its way."""
    *blocks, last = name.split(".")
    for block in blocks:
        if not isinstance(nested.get(block), dict):
            nested[block] = {}
        nested = nested[block]
    nested[last] = value


def nest(flat: Mapping[str, Any]) -> Settings:
    nested: Settings = {}
    for name, value in flat.items():
        assign(nested, name, value)
    return nested
