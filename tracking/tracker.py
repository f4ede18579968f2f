"""Writing runs to MLflow in the background. Writing one twice changes nothing."""

import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from ..stages.stage import digest_of
from .database import PRIVATE, ROLE_TAG, database_uri, open_client
from .runs import Run

_IDENTITY, _CONTENT = "forebear.identity", "forebear.content"


class Tracker:
    """Trials and the study share an experiment. Stages have their own, to stay out of the trials' table."""

    def __init__(self, study_name: str, out: Path, note: Callable[[str], None]) -> None:
        self._name, self._out, self._note = study_name, out, note
        # Here as well as at the import, which happens in another thread, whenever it gets its turn.
        os.environ.update(PRIVATE)
        self._server = os.environ.get("MLFLOW_TRACKING_URI")
        self._thread = ThreadPoolExecutor(1)
        self._unsent: list[Run] = []
        self._failure: Exception | None = None

    def log(self, run: Run) -> None:
        self._thread.submit(self._send, run)

    def close(self) -> None:
        self._thread.shutdown()
        if self._unsent:
            # Only the type: the message may quote an address with a password in it.
            self._note(
                f"MLflow didn't take {len(self._unsent)} runs ({type(self._failure).__name__}). "
                "Nothing is lost: the same command sends them again."
            )

    def _send(self, run: Run) -> None:
        self._unsent.append(run)
        try:
            while self._unsent:
                self._write(self._unsent[0])
                del self._unsent[0]
        except Exception as failure:
            self._failure = failure

    @cached_property
    def _client(self) -> Any:
        return open_client(self._server or database_uri(self._out))

    @cached_property
    def _experiments(self) -> dict[str, str]:
        found = {}
        for role, name in (("trials", self._name), ("stages", f"{self._name} stages")):
            if experiment := self._client.get_experiment_by_name(name):
                found[role] = experiment.experiment_id
            else:
                artifacts = None if self._server else (self._out / "artifacts").absolute().as_uri()
                tags = {"mlflow.experimentKind": "custom_model_development", ROLE_TAG: role}
                found[role] = self._client.create_experiment(name, artifacts, tags)
        return found

    def _write(self, run: Run) -> None:
        client = self._client
        from mlflow.entities import Metric, Param, RunTag

        experiment = self._experiments["stages" if run.kind == "stage" else "trials"]
        params = {_valid_key(name): str(value)[:6000] for name, value in run.params.items()}
        content = digest_of(asdict(run))
        started = int(1000 * (run.started or time.time() - run.seconds))
        run_id = None
        for earlier in client.search_runs([experiment], f"tags.`{_IDENTITY}` = '{run.identity}'"):
            if earlier.data.tags.get(_CONTENT) == content:
                return
            # Parameters can't be changed once they are logged.
            if earlier.data.params.items() <= params.items():
                run_id = earlier.info.run_id
            else:
                client.delete_run(earlier.info.run_id)
        run_id = (
            run_id or client.create_run(experiment, started, {_IDENTITY: run.identity}, run.name).info.run_id
        )
        ended = started + int(1000 * run.seconds)
        tags = {"kind": run.kind, **run.tags}
        metrics = [Metric(_valid_key(name), value, ended, step) for name, value, step in run.metrics]
        client.log_batch(
            run_id,
            metrics,
            [Param(name, value) for name, value in params.items()],
            [RunTag(name, str(value)[:5000]) for name, value in tags.items()],
        )
        client.set_terminated(run_id, run.status, ended)
        # Last, so that a run which a crash cut short is written again.
        client.set_tag(run_id, _CONTENT, content)


def _valid_key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)[:250]
