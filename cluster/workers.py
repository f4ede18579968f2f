"""A stage as Ray's workers do it."""

import gc
import time
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import ray

from ..stages.events import CancelledError, Progress, StageError
from ..stages.stage import Stage
from ..stages.store import Store

# A GPU takes its steps so fast that a few hundred stages would swamp the dispatcher.
_SECONDS_BETWEEN_GPU_REPORTS = 2.0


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
        from ..trainers.ranks import PeerLostError, Ranks
        from ..trainers.workbench import Workbench

        node = ray.get_runtime_context().get_node_id()
        quiet_seconds, reported = _SECONDS_BETWEEN_GPU_REPORTS if ray.get_gpu_ids() else 0, 0.0

        def report(progress: Progress | None) -> None:
            nonlocal reported
            routine = progress and not progress.validation and progress.done < progress.total
            if routine and time.monotonic() - reported < quiet_seconds:
                return
            reported = time.monotonic()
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
        except PeerLostError:
            raise
        except Exception as error:
            return StageError.of(self.stage, error)
        return None


class WarmWorker:
    """It keeps torch imported and its kernels compiled from one stage to the next."""

    def warm_up(self) -> None:
        """It is called before each stage."""
        import_module("..trainers.perform", __package__)
        # What outlives a stage is the libraries' own. Scanning it would take 0.2 s at every full collection.
        gc.collect()
        gc.freeze()

    def run(self, job: Job) -> StageError | None:
        return job.run()
