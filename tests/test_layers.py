import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "search",
    "tracking",
    "cluster",
    "trainers",
    "scoring",
    "model",
    "stages",
    "corpus",
    "spaces",
]
OWNERS = {
    "click": "cli",
    "rich": "cli",
    "ray.tune": "search",
    "optuna": "search",
    "mlflow": "tracking",
    "matplotlib": "tracking",
    "ray.train": "cluster",
    "sacrebleu": "scoring",
    "bert_score": "scoring",
    "sentencepiece": "corpus",
}


def imports(layer):
    for path in (ROOT / layer).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.level, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_each_library_has_one_home(layer):
    for level, name in imports(layer):
        if level == 2:
            assert LAYERS.index(name.split(".")[0]) > LAYERS.index(layer), name
        for library, owner in OWNERS.items():
            assert level or owner == layer or not f"{name}.".startswith(f"{library}."), name


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("forebear.search.tuning", {"torch", "mlflow"}),
        ("forebear.search.preview", {"torch", "ray", "mlflow"}),
        ("forebear.cli.main", {"torch", "ray", "numpy", "pydantic"}),
    ],
)
def test_planning_trials_and_help_stay_light(module, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert not heavy & set(loaded.split())
