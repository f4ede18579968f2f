"""What each stage reserves, and how much of that a cluster has room for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

import ray

from ..spaces.errors import InputError
from ..stages.cost import target_tokens
from ..stages.kinds import Training
from ..stages.stage import Stage

# Below these, the launch and the all-reduce would cost more than further GPUs save.
_TOKENS_WORTH_A_LAUNCH = 100_000_000
_BATCH_TOKENS_A_GPU = 4096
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
    usual: Share
    """For a one-worker training that asks for nothing."""
    light: Share
    """For the stages between the trainings. It is one of theirs, so that they can use the same workers."""

    @classmethod
    def checked(
        cls, nodes: Mapping[str, Share], stages_per_gpu: int, trainings: Iterable[Training]
    ) -> "Capacity":
        """Refuses a training that these nodes could never run."""
        on_gpus = any(node.gpus for node in nodes.values())
        usual = Share(0, Fraction(1, stages_per_gpu)) if on_gpus else Share(1)
        capacity = cls(nodes, usual, usual)
        if not capacity.room_for(usual):
            raise InputError("The Ray cluster has no CPUs and no GPUs. Start its workers first.")
        shares = set()
        for stage in trainings:
            capacity._check(stage)
            if (need := capacity.need(stage)).workers == 1:
                shares.add(need.share)
        return replace(capacity, light=min(shares, key=lambda share: (share.size, share), default=usual))

    @property
    def size(self) -> Fraction:
        return Fraction(sum(node.gpus if self.usual.gpus else node.cores for node in self.nodes.values()))

    def room_for(self, share: Share) -> int:
        return sum(map(share.fits_in, self.nodes.values()))

    def at_once(self, stage: Stage) -> int:
        """How many such stages could run together."""
        need = self.need(stage)
        return self.room_for(need.share) // need.workers

    def need(self, stage: Stage) -> Need:
        """After a node's death, a stage goes on with the workers that fit: its batches stay the same."""
        if not isinstance(stage, Training):
            return Need(1, self.light)
        workers = self._wanted_workers(stage)
        workers = max(1, min(workers, self.room_for(self._share(stage, workers))))
        return Need(workers, self._share(stage, workers))

    def _wanted_workers(self, stage: Training) -> int:
        schedule = stage.schedule
        if self.usual.gpus and not schedule.gpu_share and target_tokens(stage) > _TOKENS_WORTH_A_LAUNCH:
            return schedule.workers or max(1, schedule.batch_tokens // _BATCH_TOKENS_A_GPU)
        return schedule.workers or 1

    def _share(self, stage: Training, workers: int) -> Share:
        """Several workers get a whole GPU each, as NCCL requires, or an even share of all the cores."""
        cores, gpu_share = stage.schedule.cores, stage.schedule.gpu_share
        if self.usual.gpus:
            # Rounded up to what divides a GPU evenly, since the remainder could hold nothing.
            alone = Fraction(1, floor(1.001 / gpu_share)) if gpu_share else self.usual.gpus
            return Share(cores or 0, Fraction(1) if workers > 1 else alone)
        if cores or workers == 1:
            return Share(cores or 1)
        counts = [node.cores for node in self.nodes.values() if node.cores] or [1]
        return Share(max(1, min(counts) // ceil(workers / len(counts))))

    def _check(self, stage: Training) -> None:
        schedule = stage.schedule
        if schedule.gpu_share and not self.usual.gpus:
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
