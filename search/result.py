"""What a study leaves in its folder: the winning model, its study file, the result and the report."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ..cluster.jobs import in_job_copy
from ..spaces.locations import address, is_remote, relocated
from ..spaces.nested import nest
from ..spaces.study import StudyFile
from ..stages.events import StageError
from ..stages.files import FORMAT, write_atomically, write_json
from ..stages.kinds import DECODING_FILE
from ..stages.plans import Plan
from ..stages.records import Record
from ..stages.stage import Stage, graph
from ..tracking.report import RESULT_FILE, write_report
from ..tracking.runs import Winner, study_run
from .contest import Build, Contender, standings
from .evidence import Evidence
from .folders import BEST_FOLDER, RESULTS
from .projection import project
from .provenance import versions
from .workspace import Workspace

Result = dict[str, Any]
_NOT_OF_THE_WINNER = {"recipe", "compare", "seeds", "search", "parent_training", "child_training"}


def conclude(
    workspace: Workspace,
    contenders: Sequence[Contender],
    trials: Sequence[Record],
    build: Build,
    *,
    complete: bool = True,
    **extras: Any,
) -> Result:
    """A study that isn't `complete` was stopped early, and will want its checkpoints."""
    needed: list[Stage] = [plan.goal for each in contenders for plan in (*each.runs, each.trial) if plan]

    def build_and_hold(goals: Sequence[Stage]) -> None:
        needed.extend(goals)
        workspace.hold(graph(needed))
        build(goals)

    ranked = standings(workspace, contenders)
    if not ranked:
        reasons = {record.reason for record in trials if record.reason}
        raise StageError(" ".join(["No trial has finished, so there is no model.", *sorted(reasons)]), key="")
    winner = max(ranked, key=lambda standing: standing.mean)
    evidence = Evidence(workspace, ranked, winner, build_and_hold)
    _write_model(workspace, winner.chosen)
    _write_study_file(workspace, winner.chosen)
    result = {
        "name": workspace.file.title,
        "metric": workspace.metric,
        "verdict": evidence.verdict(),
        "best": evidence.winner | {"model": BEST_FOLDER},
        "baselines": {row["name"]: row for row in evidence.rows if row["role"] == "baseline"},
        "recipes": [row for row in evidence.rows if row["role"] == "recipe"],
        "seeds_vary": "Only the child's stages are rerun for each seed: the parents were trained once.",
        "trials": [_summary(record) for record in trials],
        "stages": workspace.tally(),
        **extras,
        "rival": evidence.rival["name"],
        "samples": evidence.samples,
        "projection": project(workspace, ranked, build_and_hold) if workspace.study.compared else [],
        "cleaning": _write_dropped(workspace),
        "notes": workspace.notes,
        "versions": versions(),
    }
    write_json(workspace.out / RESULT_FILE, result)
    write_report(workspace.out)
    workspace.folder.save(*RESULTS)
    workspace.hold(graph(needed), finished=complete)
    settings = _lasting(workspace).model_dump(mode="json", exclude={"search": {"trials", "time"}})
    run = study_run(workspace.identity, workspace.file.title, settings, result)
    workspace.track(
        replace(run, winner=Winner(workspace.out / BEST_FOLDER, winner.chosen.goal.key, result["best"]))
    )
    return {"format": FORMAT, **result}


def _summary(record: Record) -> dict[str, Any]:
    shown = ("number", "name", "state", "settings", "seed", "valid", "seconds", "compute_seconds", "reason")
    return {name: getattr(record, name) for name in shown}


def _write_model(workspace: Workspace, plan: Plan) -> None:
    """A copy, so that the model outlives the store."""
    best = workspace.out / BEST_FOLDER
    with tempfile.TemporaryDirectory(dir=workspace.out, prefix=".draft") as folder:
        draft = shutil.copytree(workspace.store.folder(plan.model), Path(folder, "new"))
        write_json(draft / DECODING_FILE, workspace.file.decoding.model_dump())
        if best.exists():
            best.rename(Path(folder, "old"))
        draft.rename(best)


def _lasting(workspace: Workspace) -> StudyFile:
    """The files that came with a Ray job are named as they lie beside the study file, since the copy goes."""
    beside = workspace.study.path.absolute().parent
    return relocated(
        workspace.file, lambda place: Path(os.path.relpath(place, beside)) if in_job_copy(place) else place
    )


def _write_study_file(workspace: Workspace, plan: Plan) -> None:
    file = _lasting(workspace)
    study = file.model_dump(mode="json", exclude_unset=True, exclude=_NOT_OF_THE_WINNER)
    stays_put = file == workspace.file and not is_remote(workspace.folder.place)
    study |= {
        "model": workspace.file.model.model_dump(),
        "recipe": nest(plan.settings),
        "child_seed": plan.model.seed,
        "shared_vocabulary": "." if stays_put else address(workspace.folder.place),
    }
    text, yaml = BytesIO(), YAML()
    yaml.width = 10_000
    yaml.dump(study, text)
    write_atomically(workspace.out / "best.yaml", text.getvalue())


def _write_dropped(workspace: Workspace) -> Mapping[str, Any]:
    cleaning = workspace.prepared.cleaning
    (workspace.out / "dropped").mkdir(exist_ok=True)
    for name, each in cleaning.items():
        shutil.copyfile(each.dropped_file, workspace.out / "dropped" / f"{name}.jsonl")
    return {name: {"kept": each.texts[0].lines, "dropped": each.dropped} for name, each in cleaning.items()}
