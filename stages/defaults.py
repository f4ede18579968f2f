"""The training settings that a study leaves unset, scaled to its data and its model."""

from math import ceil, log2
from typing import Any

from ..spaces.recipe import Recipe
from ..spaces.study import ModelSize
from .kinds import Role, Schedule, Text

_PARENT_ROLES = ("parent", "later_rounds", "reverse", "language_model")
# Batches this small let a model of NLLB-600M's shape fit in 16 GB.
_FROM_PRETRAINED = {"batch_tokens": 1024, "learning_rate": 1e-4, "dropout": 0.1}


def estimated_tokens(text: Text) -> int:
    return text.letters // 4 + text.lines


def schedule_for(
    role: Role, recipe: Recipe, size: ModelSize, tokens: int, *, mixed: bool = False, pretrained: bool = False
) -> Schedule:
    """`tokens` is the size of the target text. `mixed` says that a child trains on other data as well."""
    is_parent = role in _PARENT_ROLES
    block = recipe.parent_training if is_parent else recipe.child_training
    given = block.given() | getattr(block, role, block).given()
    defaults = _parent(role, size, tokens) if is_parent else _child(role, size, tokens, mixed)
    if pretrained:
        defaults |= _FROM_PRETRAINED | {
            "max_steps": _in_hundreds(max(300, (2 if is_parent else 8) * tokens / 1024))
        }
    settings = defaults | given
    if "max_steps" not in given:
        # Another batch size changes the number of steps, not how much text is seen.
        steps = ceil(defaults["max_steps"] * defaults["batch_tokens"] / settings["batch_tokens"])
        settings["max_steps"] = None if "max_epochs" in given else steps
    budget = "parent_budget" if is_parent else "child_budget"
    if recipe.uses(budget):
        for name, rounded in (("max_steps", ceil), ("warmup_steps", ceil), ("max_epochs", float)):
            if settings.get(name):
                settings[name] = rounded(settings[name] * recipe.value(budget))
    return Schedule(**settings)


def _is_tiny(size: ModelSize) -> bool:
    return size.width <= 128


def _rate(at_width_256: float, size: ModelSize) -> float:
    return at_width_256 * 256 / max(size.width, 128)


def _parent(role: Role, size: ModelSize, tokens: int) -> dict[str, Any]:
    batch_tokens = min(max(2 ** round(log2(max(tokens, 1) / 2000)), 2048), 16384)
    steps = max(1000, 5 * tokens / batch_tokens) * (1 if _is_tiny(size) else 2)
    return {
        "max_steps": _in_hundreds(steps * (0.6 if role == "later_rounds" else 1)),
        "batch_tokens": batch_tokens,
        "learning_rate": _rate(2e-3, size),
        "dropout": 0.05 if _is_tiny(size) else 0.1,
        "select_by": "loss",
    }


def _child(role: Role, size: ModelSize, tokens: int, mixed: bool) -> dict[str, Any]:
    batch_tokens = 2048 if mixed else 512 if tokens < 200_000 else 1024
    steps = max(1000 if mixed else 600, 12 * tokens / batch_tokens) * (1 if _is_tiny(size) else 2)
    return {
        "max_steps": _in_hundreds(steps),
        "batch_tokens": batch_tokens,
        "learning_rate": _rate({"scratch": 2e-3, "step2": 5e-4}.get(role, 1e-3), size),
        "dropout": 0.2 if _is_tiny(size) else 0.3,
        "select_by": "chrf",
    }


def _in_hundreds(steps: float) -> int:
    return 100 * ceil(steps / 100)
