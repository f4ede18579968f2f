"""Where a study's MLflow runs live, and the settings that keep MLflow from calling out."""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..stages.files import write_atomically
from ..stages.scratch import scratch_folder

DATABASE_FILE, ARTIFACTS_FOLDER = "mlflow.db", "artifacts"
PRIVATE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
ROLE_TAG = "forebear.experiment"
_PLACES = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def database_uri(out: Path) -> str:
    return f"sqlite:///{quote(str(out.absolute() / DATABASE_FILE))}"


def ready_database(out: Path) -> str:
    """The URI of the folder's database, made if need be, and pointing at the folder's artifacts."""
    if not (out / DATABASE_FILE).exists():
        # MLflow can't open one that was left half made.
        with scratch_folder() as folder:
            open_client(database_uri(folder)).search_experiments()
            write_atomically(out / DATABASE_FILE, (folder / DATABASE_FILE).read_bytes())
    point_at_artifacts(out, artifacts_uri(out))
    return database_uri(out)


def artifacts_uri(out: Path) -> str:
    return (out / ARTIFACTS_FOLDER).absolute().as_uri()


def point_at_artifacts(out: Path, uri: str) -> None:
    """MLflow keeps absolute addresses and has no call that changes them, so a moved folder needs this."""
    ours = "select artifact_location from experiments natural join experiment_tags where key = ?"
    with closing(sqlite3.connect(out / DATABASE_FILE, timeout=20)) as database, database:
        for old in {old for (old,) in database.execute(ours, [ROLE_TAG])} - {uri}:
            for table, column in _PLACES.items():
                change = f"update {table} set {column} = :new || substr({column}, length(:old) + 1)"
                database.execute(f"{change} where instr({column}, :old) = 1", {"old": old, "new": uri})


def open_client(uri: str) -> Any:
    # MLflow reads them as it is imported.
    os.environ.update(PRIVATE)
    from mlflow import MlflowClient

    for noisy in ("mlflow", "alembic"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    return MlflowClient(uri)
