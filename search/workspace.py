"""One invocation of a study: its folder, data, records and tracking."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..spaces.errors import InputError, SettingError
from ..spaces.loading import Study
from ..spaces.nested import Settings
from ..stages.events import StageEvent
from ..stages.files import read_json, write_json
from ..stages.kinds import MODEL_FILE, Training
from ..stages.plans import Plan
from ..stages.prepare import prepare
from ..stages.records import Record, Records
from ..stages.store import Store
from ..tracking.runs import Run, stage_run, trial_run
from ..tracking.tracker import Tracker
from .observer import Observer
from .ranking import Ranked, rank_parents

BEST_FOLDER = "best"
_IDENTITY_FILE = "study.json"
_OUR_FILES = (BEST_FOLDER, "best.yaml", "result.json", "report.html", "trials", "dropped")


@contextmanager
def open_workspace(study: Study, out: Path, store: Path | None, observer: Observer) -> Iterator["Workspace"]:
    out = out.absolute()
    if study.file.tracking == "mlflow" and not find_spec("mlflow"):
        raise SettingError(("tracking",), "MLflow isn't installed. Install it, or set `tracking: none`.")
    with ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(out / ".lock", timeout=0))
        except Timeout:
            raise InputError(
                f"Another study is running in {out}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Can't write to {out}: {error.strerror}. Choose another --out.") from None
        workspace = Workspace(study, out, Store((store or out / "store").absolute()), observer)
        if workspace.tracker:
            stack.callback(workspace.tracker.close)
        yield workspace


def _claim(out: Path) -> str:
    """The study's identity. A folder becomes a study's only if that would overwrite nothing."""
    if not (out / _IDENTITY_FILE).exists():
        for name in _OUR_FILES:
            if (out / name).exists():
                raise InputError(
                    f"{out / name} isn't a study's, and would be overwritten. Choose another --out."
                )
        write_json(out / _IDENTITY_FILE, {"id": uuid.uuid4().hex})
    if (out / BEST_FOLDER).exists() and not (out / BEST_FOLDER / MODEL_FILE).exists():
        raise InputError(f"{out / BEST_FOLDER} isn't a model, and would be overwritten. Move it away.")
    try:
        return str(read_json(out / _IDENTITY_FILE)["id"])
    except (ValueError, KeyError):
        raise InputError(f"{out / _IDENTITY_FILE} isn't a study's. Choose another --out.") from None


class Workspace:
    def __init__(self, study: Study, out: Path, store: Store, observer: Observer) -> None:
        self.study, self.file, self.out, self.store, self._observer = study, study.file, out, store, observer
        self.started = time.monotonic()
        self.identity = _claim(out)
        self.notes: list[str] = []
        self.prepared = prepare(self.file, store, out, self.note, observer.stage)
        self.task = replace(self.prepared.task, bertscore_model=self._bertscore_model())
        wanted = self.file.search.metric
        self.metric = "chrf" if wanted == "bertscore" and not self.task.bertscore_model else wanted
        self.records = Records(out)
        for path in self.records.damaged:
            self.note(f"{path} is damaged, so its trial doesn't count.")
        self.tracker = Tracker(self.file.title, out, self.note) if self.file.tracking == "mlflow" else None
        self._tracked: set[str] = set()
        self._trained: set[str] = set()
        self._used: set[str] = set()

    @cached_property
    def ranking(self) -> list[Ranked]:
        return rank_parents(self.task, self.store)

    def note(self, message: str) -> None:
        self.notes.append(message)
        self._observer.note(message)

    def plan(self, settings: Settings, child_seed: int | None = None) -> Plan:
        return Plan.of(self.task, settings, self.file.child_seed if child_seed is None else child_seed)

    def on_event(self, event: StageEvent) -> None:
        if event.state == "finished" and event.kind == "training":
            self._trained.add(event.key)
            self._track_stage(event.key)
        self._observer.stage(event)

    def use(self, plan: Plan) -> None:
        """Count a plan's stages as part of the study."""
        for stage in plan.main_stages:
            if self._track_stage(stage.key) and isinstance(stage, Training):
                self._used.add(stage.key)

    def recall(self, record: Record, plan: Plan) -> None:
        self.use(plan)
        self.track(trial_run(self.identity, record))
        self._observer.recalled(record)

    def record(self, plan: Plan, name: str, started: float, seconds: float, **outcome: Any) -> Record:
        """With no outcome given the trial is complete, and its scores are the store's."""
        if not outcome:
            facts = self.store.facts(plan.goal)
            curve = self.store.facts(plan.model)["curve"]
            outcome = {
                "state": "complete",
                "valid": facts["scores"],
                "signatures": facts["signatures"],
                "curve": curve,
            }
        record = Record(
            number=self.records.next_number,
            name=name,
            settings=plan.settings,
            seed=plan.model.seed,
            key=plan.goal.key,
            stages=[stage.key for stage in plan.main_stages],
            started=started,
            seconds=seconds,
            **outcome,
        )
        self.records.add(record)
        self._observer.trial(record)
        self.recall(record, plan)
        return record

    def track(self, run: Run) -> None:
        if self.tracker:
            self.tracker.log(run)

    def tally(self) -> dict[str, float]:
        facts = [manifest.facts for key in self._trained if (manifest := self.store.manifest(key))]
        totals = ("target_tokens", "step_seconds", "validation_seconds")
        counts = {"trained": len(self._trained), "reused": len(self._used - self._trained)}
        return counts | {name: sum(each[name] for each in facts) for name in totals}

    def _track_stage(self, key: str) -> bool:
        if key not in self._tracked and (manifest := self.store.manifest(key)):
            self._tracked.add(key)
            self.track(stage_run(key, manifest))
        return key in self._tracked

    def _bertscore_model(self) -> str | None:
        wanted = self.file.bertscore
        if not wanted and self.file.search.metric != "bertscore":
            return None
        from ..scoring.bertscore import UnavailableError, default_model, fetch

        model = wanted if isinstance(wanted, str) else default_model(self.file.target)
        try:
            fetch(model)
        except UnavailableError as error:
            self.note(f"{error} The study goes on with BLEU and chrF alone.")
            return None
        return model
