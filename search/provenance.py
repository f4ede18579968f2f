"""What it takes to repeat a trial."""

import json
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from ..stages.kinds import Cleaned
from ..stages.plans import Plan
from ..stages.stage import digest_of, graph


@cache
def versions() -> dict[str, str]:
    found = {}
    for package in ("forebear", "torch", "sentencepiece", "sacrebleu", "ray", "optuna"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found


def provenance(plan: Plan) -> dict[str, str]:
    """A corpus's digest covers those of its cleaned texts that the trial read."""
    texts: dict[str, list[str]] = {}
    for stage in graph([plan.goal]):
        if isinstance(stage, Cleaned):
            texts.setdefault(stage.label, []).append(stage.digest)
    resolved = {name: plan.model.settings[name] for name in ("size", "schedule", "terms", "frozen")}
    return {
        **{f"data.{name}": digest_of(sorted(digests)) for name, digests in texts.items()},
        **{f"version.{package}": number for package, number in versions().items()},
        "resolved": json.dumps(resolved),
    }
