"""What a cluster can run at once, in slots: a core each, or a share of a GPU."""

from dataclasses import dataclass
from math import ceil

import ray

from ..spaces.errors import SettingError
from ..stages.cost import target_tokens
from ..stages.kinds import Training
from ..stages.stage import Stage

# Below these, the launch and the all-reduce would cost more than further GPUs save.
_TOKENS_WORTH_A_LAUNCH = 100_000_000
_BATCH_TOKENS_A_GPU = 4096


@dataclass(frozen=True)
class Capacity:
    cores: dict[str, int]
    """By node."""
    gpus: int
    stages_per_gpu: int

    @classmethod
    def of_cluster(cls, stages_per_gpu: int) -> "Capacity":
        nodes = [node for node in ray.nodes() if node["Alive"]]
        cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in nodes}
        gpus = sum(int(node["Resources"].get("GPU", 0)) for node in nodes)
        return cls({node: count for node, count in cores.items() if count}, gpus, stages_per_gpu)

    @property
    def slots(self) -> int:
        return self.gpus * self.stages_per_gpu or sum(self.cores.values())

    def check(self, workers: int) -> None:
        most, unit = (self.gpus, "GPU") if self.gpus else (self.slots, "core")
        if workers > most:
            raise SettingError(
                (), f"`workers: {workers}` needs a {unit} each, and there are {most}. Lower it."
            )

    def for_each_worker(self, workers: int) -> dict[str, float]:
        """A stage with several workers gets whole GPUs, or an even share of all the cores."""
        if self.gpus:
            return {"GPU": 1 if workers > 1 else 10_000 // self.stages_per_gpu / 10_000, "CPU": 0}
        if workers == 1:
            return {"CPU": 1}
        return {"CPU": max(1, min(self.cores.values()) // ceil(workers / len(self.cores)))}

    def workers_for(self, stage: Stage) -> int:
        if not isinstance(stage, Training):
            return 1
        is_large = target_tokens(stage) > _TOKENS_WORTH_A_LAUNCH
        useful = min(self.gpus, stage.schedule.batch_tokens // _BATCH_TOKENS_A_GPU) if is_large else 1
        return stage.schedule.workers or max(1, useful)

    def slots_for(self, stage: Stage) -> int:
        workers = self.workers_for(stage)
        if workers == 1:
            return 1
        return workers * (self.stages_per_gpu if self.gpus else int(self.for_each_worker(workers)["CPU"]))
