"""MLflow's comparison page for a study, served on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from ..spaces.errors import InputError
from .database import DATABASE_FILE, PRIVATE, ROLE_TAG, artifacts_uri, open_client, ready_database

_HOST = "127.0.0.1"


@contextmanager
def serving(out: Path, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """The link to the study's trials, once it answers, and the server's process."""
    if not (out / DATABASE_FILE).is_file():
        raise InputError(
            f"{out} has no {DATABASE_FILE}. Name the --out folder of a study that was tracked here."
        )
    uri, port = ready_database(out), _free_port(port)
    page = _trials_page(open_client(uri))
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--backend-store-uri", uri, "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port), "--no-serve-artifacts"]
    command += ["--default-artifact-root", artifacts_uri(out)]
    environment = os.environ | PRIVATE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        server = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=log, stderr=log, process_group=0
        )
        try:
            while not _answers(port):
                if server.poll() is not None:
                    raise OSError(f"MLflow's server didn't start:\n{Path(folder, 'log').read_text()[-2000:]}")
                time.sleep(0.2)
            yield f"http://{_HOST}:{port}/{page}", server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _trials_page(client: Any) -> str:
    """The trials alone, the best first, with their scores and the settings that vary."""
    experiments = client.search_experiments(filter_string=f"tags.`{ROLE_TAG}` = 'trials'")
    if not experiments:
        return ""
    number, only_trials = experiments[0].experiment_id, "tags.kind = 'trial'"
    trials = [run.data for run in client.search_runs([number], only_trials)]
    names = sorted({name for trial in trials for name in trial.params})
    varied = [name for name in names if len({trial.params.get(name) for trial in trials}) > 1]
    columns = [f"metrics.`{name}`" for name in ("valid_chrf", "valid_bleu", "compute_seconds")]
    view = {
        "searchFilter": only_trials,
        "orderByKey": columns[0],
        "orderByAsc": False,
        "selectedColumns": [*columns, *(f"params.`{name}`" for name in varied), "tags.`state`"],
    }
    client.set_experiment_tag(number, "mlflow.sharedViewState.trials", json.dumps(view))
    # Without the first part, the page opens on a view for language-model apps, which hides runs.
    return f"#/experiments/{number}/runs?workflowType=machine_learning&viewStateShareKey=trials"


def _free_port(wanted: int | None) -> int:
    for port in (5000, 0) if wanted is None else (wanted,):
        with suppress(OSError), socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise InputError(f"Port {wanted} is in use. Choose another with --port, or leave that out.")


def _answers(port: int) -> bool:
    connection = HTTPConnection(_HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
