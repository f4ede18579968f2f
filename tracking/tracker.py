"""Writing runs to MLflow in the background. Writing one twice changes nothing."""

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..stages.stage import digest_of
from .database import DATABASE_FILE, PRIVATE, ROLE_TAG, artifacts_uri, open_client, ready_database
from .runs import NOTE, Run, as_markdown
from .winner import log_winner

_IDENTITY, _CONTENT, _WRITER = "forebear.identity", "forebear.content", "forebear.study"
# MLflow's own retries take minutes, and repeating a request that did arrive would double a run.
_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}
_SECONDS_BETWEEN_TRIES = 3.0
_SECONDS_FOR_A_SERVER_TO_RETURN = 30.0


class Tracker:
    """Trials and the study share an experiment. Stages have their own, to stay out of the trials' table."""

    def __init__(self, study_name: str, study_id: str, out: Path, note: Callable[[str], None]) -> None:
        self._name, self._study_id, self._out, self._note = study_name, study_id, out, note
        # Here as well as at the import, which happens in another thread, whenever it gets its turn.
        os.environ.update(PRIVATE)
        self._server = os.environ.get("MLFLOW_TRACKING_URI")
        for name, value in _IMPATIENT.items() if self._server else ():
            os.environ.setdefault(name, value)
        # It would print a link to each run, with any password that the server's address holds.
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
        self._unsent: dict[str, Callable[[], None]] = {}
        self._stage_links: dict[str, str] = {}
        self._changed, self._closing = threading.Condition(), False
        # Only the type: the message may quote an address with a password in it.
        self._failure: str | None = None
        self._thread = threading.Thread(target=self._send_all, daemon=True)

    def log(self, run: Run) -> None:
        self._enqueue(run.identity, partial(self._write, run))

    def withdraw(self, run: Run) -> None:
        """It goes among MLflow's deleted runs, from which logging it brings it back."""
        self._enqueue(run.identity, partial(self._withdraw, run))

    def close(self) -> None:
        if not self._thread.ident:
            return
        with self._changed:
            self._closing = True
            self._enqueue("", self._remove_half_written)
        self._thread.join()
        if unsent := len(self._unsent.keys() - {""}):
            damaged = "" if self._server else f" If {DATABASE_FILE} is damaged, delete it first."
            self._note(
                f"MLflow didn't take {unsent} runs ({self._failure}). "
                f"Nothing is lost: the same command sends them again.{damaged}"
            )

    def _enqueue(self, name: str, send: Callable[[], None]) -> None:
        with self._changed:
            self._unsent[name] = send
            self._changed.notify()
            if not self._thread.ident:
                self._thread.start()

    def _send_all(self) -> None:
        """What fails goes to the back, so a run that MLflow will never take doesn't hold up the others."""
        patience = _SECONDS_FOR_A_SERVER_TO_RETURN if self._server else 0
        closed = float("inf")
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent)
                name = next(iter(self._unsent))
                send = self._unsent.pop(name)
                closed = min(closed, time.monotonic()) if self._closing else closed
            try:
                send()
            except Exception as failure:
                if self._server and not self._failure:
                    self._note("MLflow's server isn't taking runs. Training goes on, and they will follow.")
                self._failure = type(failure).__name__
                with self._changed:
                    self._unsent.setdefault(name, send)
                if time.monotonic() - closed >= patience:
                    return
                time.sleep(_SECONDS_BETWEEN_TRIES)
            with self._changed:
                if self._closing and not self._unsent:
                    return

    @cached_property
    def _client(self) -> Any:
        return open_client(self._server or ready_database(self._out))

    @cached_property
    def _experiments(self) -> dict[str, str]:
        found = {}
        for role, name in (("trials", self._name), ("stages", f"{self._name} stages")):
            if experiment := self._client.get_experiment_by_name(name):
                found[role] = experiment.experiment_id
            else:
                artifacts = None if self._server else artifacts_uri(self._out)
                tags = {"mlflow.experimentKind": "custom_model_development", ROLE_TAG: role}
                found[role] = self._client.create_experiment(name, artifacts, tags)
        return found

    def _experiment_of(self, run: Run) -> str:
        return self._experiments["stages" if run.kind == "stage" else "trials"]

    def _versions_of(self, run: Run) -> list[Any]:
        """Deleted ones too. The oldest is first, so that all who write a run agree on which stands."""
        experiment = self._experiment_of(run)
        from mlflow.entities import ViewType

        query = f"tags.`{_IDENTITY}` = '{run.identity}'"
        found = self._client.search_runs([experiment], query, ViewType.ALL)
        return sorted(found, key=lambda each: (each.info.start_time, each.info.run_id))

    def _delete(self, version: Any) -> None:
        if version.info.lifecycle_stage == "active":
            if version.info.status == "RUNNING":
                self._client.set_terminated(version.info.run_id, "KILLED")
            self._client.delete_run(version.info.run_id)

    def _withdraw(self, run: Run) -> None:
        for version in self._versions_of(run):
            self._delete(version)

    def _remove_half_written(self) -> None:
        """A killed driver may have left one, of a stage that the study no longer uses."""
        query = f"tags.`{_WRITER}` = '{self._study_id}' and attributes.status = 'RUNNING'"
        for version in self._client.search_runs(list(self._experiments.values()), query):
            if version.data.tags[_IDENTITY] not in self._unsent:
                self._delete(version)

    def _write(self, run: Run) -> None:
        client = self._client
        from mlflow.entities import Metric, Param, RunTag

        params = {_valid_key(name): str(value)[:6000] for name, value in run.params.items()}
        content, versions = (
            digest_of([asdict(replace(run, winner=None)), run.winner and run.winner.key]),
            self._versions_of(run),
        )
        # Parameters can't be changed once they are logged.
        standing = next((each for each in versions if each.data.params.items() <= params.items()), None)
        for version in versions:
            if version is not standing:
                self._delete(version)
        if not standing:
            started = int(1000 * (run.started or time.time() - run.seconds))
            marks = {_IDENTITY: run.identity, _WRITER: self._study_id}
            standing = client.create_run(self._experiment_of(run), started, marks, run.name)
        run_id, started = standing.info.run_id, standing.info.start_time
        if standing.info.lifecycle_stage != "active":
            client.restore_run(run_id)
        if run.kind == "stage":
            self._stage_links[run.tags["key"]] = (
                f"[{as_markdown(run.name)}](#/experiments/{self._experiment_of(run)}/runs/{run_id})"
            )
        if standing.data.tags.get(_CONTENT) == content:
            return
        ended = started + int(1000 * run.seconds)
        tags = {"kind": run.kind, **run.tags} | ({NOTE: self._links(run.stages)} if run.stages else {})
        metrics = [Metric(_valid_key(name), value, ended, step) for name, value, step in run.metrics]
        client.log_batch(
            run_id,
            metrics,
            [Param(name, value) for name, value in params.items()],
            [RunTag(_valid_key(name), str(value)[:5000]) for name, value in tags.items()],
        )
        client.set_terminated(run_id, run.status, ended)
        if run.winner:
            log_winner(client, run_id, run.winner)
        # Last, so that a run which a crash cut short is written again.
        client.set_tag(run_id, _CONTENT, content)

    def _links(self, keys: Sequence[str]) -> str:
        """A trial's stages are logged before it is."""
        return "Stages: " + ", ".join(filter(None, map(self._stage_links.get, keys)))


def _valid_key(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)[:250]
