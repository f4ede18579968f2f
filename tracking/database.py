"""Where a study's MLflow runs live, and the settings that keep MLflow from calling out."""

import logging
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

DATABASE_FILE = "mlflow.db"
PRIVATE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
ROLE_TAG = "forebear.experiment"


def database_uri(out: Path) -> str:
    return f"sqlite:///{quote(str(out.absolute() / DATABASE_FILE))}"


def open_client(uri: str) -> Any:
    # MLflow reads them as it is imported.
    os.environ.update(PRIVATE)
    from mlflow import MlflowClient

    for noisy in ("mlflow", "alembic"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    return MlflowClient(uri)
