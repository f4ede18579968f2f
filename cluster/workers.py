"""Where Ray does a stage: on a warm actor, or on several workers under Ray Train."""

import os
from dataclasses import dataclass
from typing import Any

import ray

from ..stages.events import CancelledError, Progress, StageError
from ..stages.stage import Stage
from ..stages.store import Store


@dataclass(frozen=True)
class Job:
    stage: Stage
    store: Store
    precision: str
    dispatcher: Any

    def run(self, group: Any = None) -> StageError | None:
        """Failure is returned, so that Ray's own exceptions always mean that a process died."""
        import torch

        from ..trainers.perform import perform
        from ..trainers.ranks import Ranks
        from ..trainers.workbench import Workbench

        node = ray.get_runtime_context().get_node_id()

        def report(progress: Progress | None) -> None:
            cores = ray.get(self.dispatcher.progress.remote(self.stage.key, node, progress))
            if not cores:
                raise CancelledError
            if group is None and cores != torch.get_num_threads():
                torch.set_num_threads(cores)

        try:
            ranks = Ranks(group)
            ranks.ask_first(lambda: report(None))
            perform(self.stage, Workbench(self.store, report, self.precision, ranks))
        except CancelledError:
            pass
        except Exception as error:
            return StageError.of(self.stage, error)
        return None


class WarmWorker:
    """It keeps torch imported and its kernels compiled from one stage to the next."""

    def run(self, job: Job) -> StageError | None:
        return job.run()


def run_with_ray_train(job: Job, workers: int, resources: dict[str, float]) -> StageError | None:
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.2")
    from ray import train
    from ray.train.torch import TorchTrainer

    with job.store.draft() as scratch:
        trainer = TorchTrainer(
            _on_each_rank,
            train_loop_config={"job": job},
            scaling_config=train.ScalingConfig(
                num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=resources
            ),
            run_config=train.RunConfig(name=scratch.name, storage_path=str(scratch)),
        )
        try:
            trainer.fit()
        except train.WorkerGroupError as error:
            causes = list(error.worker_failures.values())
            if not all(isinstance(cause, StageError) for cause in causes):
                raise
            return next(cause for cause in causes if isinstance(cause, StageError))
    return None


def _on_each_rank(config: dict[str, Job]) -> None:
    from torch import distributed

    # Raising makes Ray Train stop the other ranks, which may be waiting for this one.
    if failure := config["job"].run(distributed.group.WORLD):
        raise failure
