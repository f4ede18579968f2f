"""Where a study's MLflow runs live, and the settings that keep MLflow from calling out."""

import logging
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..stages.files import write_atomically
from ..stages.scratch import scratch_folder

DATABASE_FILE = "mlflow.db"
PRIVATE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
ROLE_TAG = "forebear.experiment"


def database_uri(out: Path) -> str:
    return f"sqlite:///{quote(str(out.absolute() / DATABASE_FILE))}"


def create_database(out: Path) -> str:
    """Returns its URI. It is made elsewhere first, because MLflow can't open one that was left half made."""
    if not (out / DATABASE_FILE).exists():
        with scratch_folder() as folder:
            open_client(database_uri(folder)).search_experiments()
            write_atomically(out / DATABASE_FILE, (folder / DATABASE_FILE).read_bytes())
    return database_uri(out)


def open_client(uri: str) -> Any:
    # MLflow reads them as it is imported.
    os.environ.update(PRIVATE)
    from mlflow import MlflowClient

    for noisy in ("mlflow", "alembic"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    return MlflowClient(uri)
