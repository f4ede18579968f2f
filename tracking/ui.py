"""MLflow's comparison page for a study, served on loopback."""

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

from ..spaces.errors import InputError
from .database import DATABASE_FILE, PRIVATE, ROLE_TAG, database_uri, open_client

_HOST = "127.0.0.1"


@contextmanager
def serving(out: Path, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """The link to the study's trials, once it answers, and the server's process."""
    if not (out / DATABASE_FILE).is_file():
        raise InputError(
            f"{out} has no {DATABASE_FILE}. Name the --out folder of a study that was tracked here."
        )
    uri, port = database_uri(out), _free_port(port)
    trials = open_client(uri).search_experiments(filter_string=f"tags.`{ROLE_TAG}` = 'trials'")
    # Without the last part, the page opens on a view for language-model apps, which hides runs.
    page = f"#/experiments/{trials[0].experiment_id}/runs?workflowType=machine_learning" if trials else ""
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--backend-store-uri", uri, "--workers", "1"]
    command += ["--host", _HOST, "--port", str(port), "--no-serve-artifacts"]
    command += ["--default-artifact-root", (out / "artifacts").absolute().as_uri()]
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
