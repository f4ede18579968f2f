"""What each stage reserves, and how much of that a cluster has room for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

import ray

from ..spaces.errors import InputError
from ..stages.cost import target_tokens
from ..stages.kinds import Network, Training
from ..stages.stage import Stage

# Below these, the launch and the all-reduce would cost more than further GPUs save.
_TOKENS_WORTH_A_LAUNCH = 100_000_000
_BATCH_TOKENS_A_GPU = 4096
# A narrow model leaves a GPU idle between its kernels, and while its validations are scored.
_NARROW, _NARROW_MODELS_A_GPU = 256, 3
_RAYS_PARTS_OF_A_GPU = 10_000


class Share(NamedTuple):
    """What a node has, or what one worker reserves of it."""

    cores: int
    gpus: Fraction = Fraction(0)

    @property
    def resources(self) -> dict[str, float]:
        gpus = floor(self.gpus * _RAYS_PARTS_OF_A_GPU) / _RAYS_PARTS_OF_A_GPU
        return {"CPU": self.cores} | ({"GPU": gpus} if gpus else {})

    @property
    def size(self) -> Fraction:
        """In what a cluster runs out of first: GPUs if it has any, or else cores."""
        return self.gpus or Fraction(self.cores)

    def fits_in(self, node: "Share") -> int:
        pairs = ((Fraction(node.cores), Fraction(self.cores)), (node.gpus, self.gpus))
        return min(has // wants for has, wants in pairs if wants)


class Need(NamedTuple):
    workers: int
    share: Share

    @property
    def size(self) -> Fraction:
        return self.workers * self.share.size


def living_nodes() -> dict[str, Share]:
    return {
        node["NodeID"]: Share(int(has.get("CPU", 0)), Fraction(int(has.get("GPU", 0))))
        for node in ray.nodes()
        if node["Alive"] and (has := node["Resources"])
    }


@dataclass(frozen=True)
class Capacity:
    nodes: Mapping[str, Share]
    stages_per_gpu: int | None
    light: Share
    """For the stages that load no model. It is some training's too, so that they can use the same workers."""

    @classmethod
    def checked(
        cls, nodes: Mapping[str, Share], stages_per_gpu: int | None, trainings: Iterable[Training]
    ) -> "Capacity":
        """Refuses a training that these nodes could never run."""
        on_gpus = any(node.gpus for node in nodes.values())
        least = Share(0, Fraction(1, stages_per_gpu or _NARROW_MODELS_A_GPU)) if on_gpus else Share(1)
        capacity = cls(nodes, stages_per_gpu, least)
        if not capacity.room_for(least):
            raise InputError("The Ray cluster has no CPUs and no GPUs. Start its workers first.")
        shares = set()
        for stage in trainings:
            capacity._check(stage)
            if (need := capacity.need(stage)).workers == 1:
                shares.add(need.share)
        return replace(capacity, light=min(shares, key=lambda share: (share.size, share), default=least))

    @property
    def on_gpus(self) -> bool:
        """As it was at the start: if the GPUs' nodes die, their stages wait, and don't crawl on a CPU."""
        return bool(self.light.gpus)

    @property
    def size(self) -> Fraction:
        return Fraction(sum(node.gpus if self.on_gpus else node.cores for node in self.nodes.values()))

    def room_for(self, share: Share) -> int:
        return sum(map(share.fits_in, self.nodes.values()))

    def at_once(self, stage: Stage) -> int:
        """How many such stages could run together."""
        need = self.need(stage)
        return self.room_for(need.share) // need.workers

    def need(self, stage: Stage) -> Need:
        """After a node's death, a stage goes on with the workers that fit: its batches stay the same."""
        if not isinstance(stage, Training):
            model = next((each for each in (stage, *stage.upstream) if isinstance(each, Network)), None)
            return Need(1, self._share(model, 1) if model else self.light)
        workers = self._wanted_workers(stage)
        workers = max(1, min(workers, self.room_for(self._share(stage, workers))))
        return Need(workers, self._share(stage, workers))

    def _wanted_workers(self, stage: Training) -> int:
        schedule = stage.schedule
        if self.on_gpus and not schedule.gpu_share and target_tokens(stage) > _TOKENS_WORTH_A_LAUNCH:
            return schedule.workers or max(1, schedule.batch_tokens // _BATCH_TOKENS_A_GPU)
        return schedule.workers or 1

    def _share(self, stage: Network, workers: int) -> Share:
        """Several workers get a whole GPU each, as NCCL requires, or an even share of all the cores."""
        schedule = stage.schedule if isinstance(stage, Training) else None
        cores = schedule.cores if schedule else None
        if self.on_gpus:
            sharing = self.stages_per_gpu or (_NARROW_MODELS_A_GPU if stage.size.width <= _NARROW else 1)
            if schedule and schedule.gpu_share:
                # Rounded up to what divides a GPU evenly, since the remainder could hold nothing.
                sharing = floor(1.001 / schedule.gpu_share)
            return Share(cores or 0, Fraction(1, sharing if workers == 1 else 1))
        if cores or workers == 1:
            return Share(cores or 1)
        counts = [node.cores for node in self.nodes.values() if node.cores] or [1]
        return Share(max(1, min(counts) // ceil(workers / len(counts))))

    def _check(self, stage: Training) -> None:
        schedule = stage.schedule
        if schedule.gpu_share and not self.on_gpus:
            raise InputError(f"{stage.label} has a `gpu_share`, and the cluster has no GPU. Remove the key.")
        workers = schedule.workers or 1
        share = self._share(stage, workers)
        if (room := self.room_for(share)) < workers:
            asked = f"`workers: {workers}`" + (f" and `cores: {schedule.cores}`" if schedule.cores else "")
            each = " and ".join(f"{amount:g} {name}" for name, amount in share.resources.items() if amount)
            raise InputError(
                f"{stage.label} has {asked}, at {each} a worker, and the cluster has room for {room}. "
                "Ask for less, or start more nodes first."
            )
