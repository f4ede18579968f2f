"""The winner as a logged MLflow model."""

import shutil
from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..stages.scratch import scratch_folder

_KEY = "forebear.model"
_PACKAGES = ("model", "stages", "corpus", "spaces")
_LIBRARIES = ("langcodes", "numpy", "pydantic", "regex", "safetensors", "sentencepiece", "torch", "uroman")


def log_winner(client: Any, run_id: str, folder: Path, key: str, best: Mapping[str, Any]) -> None:
    """It carries the code that translates, so serving it installs public libraries and nothing else.

    An earlier winner stays, since it may have been registered.
    """
    from mlflow import pyfunc
    from mlflow.entities import LoggedModelOutput, Metric
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    run = client.get_run(run_id).info
    for earlier in client.search_logged_models([run.experiment_id], f"tags.`{_KEY}` = '{key}'"):
        if earlier.status == "READY" and earlier.source_run_id == run_id:
            return
        if earlier.status != "READY":
            client.delete_logged_model(earlier.model_id)
    tags = {_KEY: key, "recipe": best["name"]}
    tags |= {
        f"licence.{at}": f"{name}: {licence}" for at, (name, licence) in enumerate(best["licences"].items())
    }
    model_id = client.create_logged_model(
        run.experiment_id, "winner", run_id, tags, model_type="translation"
    ).model_id
    with scratch_folder() as scratch:
        for package in _PACKAGES:
            source = str(files(f"forebear.{package}"))
            shutil.copytree(
                source, scratch / "forebear" / package, ignore=shutil.ignore_patterns("__pycache__")
            )
        pyfunc.save_model(
            scratch / "model",
            loader_module="forebear.model.pyfunc",
            data_path=str(folder),
            code_paths=[str(scratch / "forebear")],
            signature=ModelSignature(Schema([ColSpec("string")]), Schema([ColSpec("string")])),
            # A build's local label, such as +cpu, is on no index.
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in _LIBRARIES],
        )
        client.log_model_artifacts(model_id, str(scratch / "model"))
    scores = {
        f"best_{split}_{name}": value for split in ("valid", "test") for name, value in best[split].items()
    }
    client.log_batch(
        run_id, [Metric(name, value, run.end_time, 0, model_id) for name, value in scores.items()]
    )
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    client.finalize_logged_model(model_id, "READY")
