"""The winner as a logged MLflow model."""

import shutil
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from ..stages.scratch import scratch_folder
from .runs import Winner

_KEY = "forebear.model"
_PACKAGES = ("model", "stages", "corpus", "spaces")
_LIBRARIES = (
    "langcodes",
    "numba",
    "numpy",
    "pydantic",
    "regex",
    "safetensors",
    "sentencepiece",
    "torch",
    "uroman",
)


def log_winner(client: Any, run_id: str, winner: Winner) -> None:
    """It carries the code that translates, so serving it installs public libraries and nothing else.

    An earlier winner stays, since it may have been registered.
    """
    from mlflow import pyfunc
    from mlflow.entities import LoggedModelOutput, Metric
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    run, best = client.get_run(run_id).info, winner.row
    newest_first = client.search_logged_models([run.experiment_id], f"source_run_id = '{run_id}'")
    for half_written in (each for each in newest_first if each.status != "READY"):
        client.delete_logged_model(half_written.model_id)
    if next((each.tags.get(_KEY) for each in newest_first if each.status == "READY"), None) == winner.key:
        return
    tags = {_KEY: winner.key, "recipe": best["name"]}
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
            data_path=str(winner.folder),
            code_paths=[str(scratch / "forebear")],
            signature=ModelSignature(Schema([ColSpec("string")]), Schema([ColSpec("string")])),
            input_example=["A line to translate."],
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
