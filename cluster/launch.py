"""Running a stage on several workers, under Ray Train."""

import os
from typing import Any

import ray

from ..stages.events import StageError
from ..stages.scratch import scratch_folder
from .capacity import Need
from .placement import on_node
from .warden import new_mark, start_warden
from .workers import Job

_SETTINGS = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2", "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "30"}


async def launch(job: Job, need: Need) -> StageError | None:
    task: Any = ray.remote(**on_node(), max_calls=1, max_retries=0)(_run_with_ray_train)
    mark = new_mark()
    launched = task.remote(job, need.workers, need.share.resources | mark)
    start_warden(launched, mark)
    failure: StageError | None = await launched
    return failure


def _run_with_ray_train(job: Job, workers: int, resources: dict[str, float]) -> StageError | None:
    """Ray Train retries nothing: by the next try, the stage may be unwanted or the cluster smaller."""
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    from ray import train
    from ray.train.torch import TorchConfig
    from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
    from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
    from ray.train.v2.torch.torch_trainer import TorchTrainer
    from torch import distributed

    class Trainer(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            """The warden does the cleaner's work. A cleaner that was still starting would itself be left."""
            callbacks = super()._create_default_callbacks()
            return [each for each in callbacks if not isinstance(each, PlacementGroupCleanerCallback)]

    with scratch_folder() as scratch:
        trainer = Trainer(
            _on_each_rank,
            train_loop_config={"job": job},
            torch_config=TorchConfig(backend=None if distributed.is_nccl_available() else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=resources
            ),
            run_config=RunConfig(
                name=scratch.name,
                storage_path=str(scratch),
                failure_config=FailureConfig(controller_failure_limit=0, max_preemption_failures=0),
            ),
        )
        try:
            trainer.fit()
        except train.WorkerGroupError as error:
            # With no failure of a stage's own among them, a process has died.
            for cause in error.worker_failures.values():
                if isinstance(cause, StageError):
                    return cause
            raise
        except train.ControllerError as error:
            if not isinstance(error.controller_failure, WorkerGroupStartupTimeoutError):
                raise
    return None


def _on_each_rank(config: dict[str, Job]) -> None:
    from torch import distributed

    # Raising makes Ray Train stop the other ranks, which may be waiting for this one.
    if failure := config["job"].run(distributed.group.WORLD):
        raise failure
