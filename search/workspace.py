"""One invocation of a study: its folder, data, records and tracking."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..cluster.jobs import refuse_in_job_copy
from ..spaces.errors import SettingError
from ..spaces.loading import Study
from ..spaces.locations import address
from ..spaces.nested import Settings
from ..stages.bucket_store import open_store
from ..stages.events import StageEvent
from ..stages.fetching import local_data
from ..stages.holds import Hold, hold_name, read_holds, write_hold
from ..stages.kinds import Training
from ..stages.plans import Plan
from ..stages.prepare import prepare
from ..stages.records import Record, Records
from ..stages.stage import Stage
from ..stages.store import Store
from ..tracking.runs import Run, stage_run, trial_run
from ..tracking.tracker import Tracker
from .folders import StudyFolder, opened
from .observer import Observer
from .provenance import provenance
from .ranking import Ranked, rank_parents


@contextmanager
def open_workspace(study: Study, out: Path, store: Path | None, observer: Observer) -> Iterator["Workspace"]:
    refuse_in_job_copy(out, "--out")
    refuse_in_job_copy(store or out, "--store")
    if study.file.tracking == "mlflow":
        if not find_spec("mlflow"):
            raise SettingError(("tracking",), "MLflow isn't installed. Install it, or set `tracking: none`.")
        if (uri := os.environ.get("MLFLOW_TRACKING_URI", "")).startswith("sqlite:///"):
            refuse_in_job_copy(Path(uri.removeprefix("sqlite:///")), "MLFLOW_TRACKING_URI")
    with opened(out) as folder, ExitStack() as stack:
        workspace = Workspace(study, folder, open_store(store or out / "store"), observer)
        if workspace.tracker:
            stack.callback(folder.save_tracking)
            stack.callback(workspace.tracker.close)
        yield workspace


class Workspace:
    def __init__(self, study: Study, folder: StudyFolder, store: Store, observer: Observer) -> None:
        self.study, self.file, self.folder, self.store = study, study.file, folder, store
        self.out, self._observer = folder.path, observer
        self.started = time.monotonic()
        self.identity = folder.claim()
        self.notes: list[str] = []
        self.held: set[str] = set()
        self.running: set[str] = set()
        self.hold_name = hold_name(folder.place)
        earlier = read_holds(store).get(self.hold_name)
        self._held_for_result = earlier.keys if earlier else []
        self._write_hold(finished=False)
        with local_data(self.file) as file:
            self.prepared = prepare(file, store, self.out, self.note, observer.stage)
        folder.save("vocabulary")
        self.task = replace(self.prepared.task, bertscore_model=self._bertscore_model())
        wanted = self.file.search.metric
        self.metric = "chrf" if wanted == "bertscore" and not self.task.bertscore_model else wanted
        self.records = Records(self.out)
        for name in (path.relative_to(self.out) for path in self.records.damaged):
            self.note(f"{address(folder.place / name)} is damaged, so its trial doesn't count.")
        tracked = self.file.tracking == "mlflow"
        self.tracker = Tracker(self.file.title, self.identity, self.out, self.note) if tracked else None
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

    def hold(self, stages: Iterable[Stage], *, finished: bool = False) -> None:
        """Keep these from being freed, in place of those held before. The last result's stay till the end."""
        keys = {stage.key for stage in stages}
        if finished:
            self._held_for_result = []
        if finished or keys != self.held:
            self.held = keys
            self._write_hold(finished=finished)

    def hold_all_trained(self) -> None:
        """For a study that has no result to say which of its models matter."""
        self.held |= self._trained
        self._write_hold(finished=True)

    def held_by_others(self) -> set[str]:
        holds = (hold for name, hold in read_holds(self.store).items() if hold and name != self.hold_name)
        return {key for hold in holds for key in hold.keys}

    def on_event(self, event: StageEvent) -> None:
        (self.running.add if event.state == "running" else self.running.discard)(event.key)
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

    def set_aside(self, record: Record) -> None:
        """Its score doesn't compare with today's, so it leaves MLflow's table until it counts again."""
        if self.tracker:
            self.tracker.withdraw(trial_run(self.identity, record))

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
            compute_seconds=self._compute_seconds(plan),
            provenance=provenance(plan),
            **outcome,
        )
        self.folder.save(self.records.add(record))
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

    def _compute_seconds(self, plan: Plan) -> float:
        """A pruned trial's last stage isn't in the store, and so isn't counted."""
        earlier = {key for record in self.records.all for key in record.stages}
        manifests = (self.store.manifest(stage.key) for stage in plan.main_stages if stage.key not in earlier)
        return float(sum(each.facts["seconds"] * each.facts.get("workers", 1) for each in manifests if each))

    def _write_hold(self, *, finished: bool) -> None:
        keys = sorted(self.held.union(self._held_for_result))
        write_hold(self.store, Hold(address(self.folder.place), keys, finished))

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
