"""What MLflow is told of a study, a trial and a stage."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..spaces.distributions import label
from ..spaces.nested import flatten
from ..stages.records import Record
from ..stages.store import Manifest

Metric = tuple[str, float, int]
NOTE = "mlflow.note.content"


@dataclass(frozen=True)
class Winner:
    folder: Path
    key: str
    row: Mapping[str, Any]
    """The result's `best`."""


@dataclass(frozen=True, kw_only=True)
class Run:
    identity: str
    kind: Literal["study", "trial", "stage"]
    name: str
    params: Mapping[str, Any]
    metrics: list[Metric]
    tags: Mapping[str, Any] = field(default_factory=dict)
    status: str = "FINISHED"
    started: float | None = None
    seconds: float = 0.0
    stages: Sequence[str] = ()
    """The keys of those that its page links to."""
    winner: Winner | None = None


def trial_run(study_id: str, record: Record) -> Run:
    times = {"seconds": record.seconds, "compute_seconds": record.compute_seconds}
    spent = [(name, seconds, 0) for name, seconds in times.items() if seconds is not None]
    return Run(
        identity=f"{study_id}/{record.number}",
        kind="trial",
        name=record.name,
        params={name: label(name, value) for name, value in record.settings.items()} | {"seed": record.seed},
        metrics=[*_scores("valid", record.valid), *spent, *_curve(record.curve)],
        stages=record.stages,
        tags={
            "trial": record.number,
            "state": record.state,
            "stages": " ".join(record.stages),
            **record.provenance,
            **({"reason": record.reason} if record.reason else {}),
            **{f"signature.{name}": signature for name, signature in record.signatures.items()},
        },
        status={"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}[record.state],
        started=record.started,
        seconds=record.seconds,
    )


def stage_run(key: str, manifest: Manifest) -> Run:
    facts = manifest.facts
    totals = ("seconds", "steps", "target_tokens", "step_seconds", "validation_seconds")
    return Run(
        identity=f"{key}/{manifest.digest}",
        kind="stage",
        name=manifest.label,
        params=_flat(manifest.settings),
        metrics=[
            *((name, facts[name], 0) for name in totals if name in facts),
            *_scores("best", facts.get("best", {})),
            *_curve(facts.get("curve", [])),
        ],
        tags={"key": key, "stage": manifest.kind}
        | {n: facts[n] for n in ("role", "workers", "precision") if n in facts},
        seconds=facts["seconds"],
    )


def study_run(study_id: str, name: str, settings: Mapping[str, Any], result: Mapping[str, Any]) -> Run:
    best = result["best"]
    metrics = [*_scores("best_valid", best["valid"]), *_scores("best_test", best["test"])]
    for baseline, scores in result["baselines"].items():
        metrics += _scores(f"{baseline}_test", scores["test"])
    return Run(
        identity=study_id,
        kind="study",
        name=f"study {name}",
        params=_flat(settings),
        metrics=metrics,
        tags={"winner": best["name"], NOTE: as_markdown(result["verdict"])}
        | _flat({"version": result["versions"]}),
    )


def as_markdown(text: str) -> str:
    """MLflow shows a run's description as Markdown, and names are the user's text."""
    return re.sub(r"[\\`*_\[\]<>&#|~!:]", lambda found: f"&#{ord(found[0])};", text)


def _scores(prefix: str, scores: Mapping[str, float]) -> list[Metric]:
    return [(f"{prefix}_{name}", value, 0) for name, value in scores.items()]


def _curve(points: Iterable[Mapping[str, float]]) -> list[Metric]:
    return [
        (f"curve/{name}", point[name], int(point["step"]))
        for point in points
        for name in point
        if name != "step"
    ]


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    def numbered(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: numbered(inner) for name, inner in value.items()}
        if isinstance(value, list) and any(isinstance(inner, Mapping) for inner in value):
            return {str(index): numbered(inner) for index, inner in enumerate(value)}
        return value

    return {name: value for name, value in flatten(numbered(settings)).items() if value is not None}
