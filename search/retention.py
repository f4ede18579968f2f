"""Which of a search's stages keep their files, so that its disk use doesn't grow with its trials."""

from collections.abc import Iterable
from typing import cast

from ..spaces.distributions import Axis, Range, Scalar
from ..spaces.space import Space
from ..stages.kinds import Fisher, Training
from ..stages.plans import Plan
from ..stages.stage import Stage, graph
from .sampling import SCOUTING, Candidate
from .workspace import Workspace

_CHILD_ROLES = ("child", "step1", "step2", "scratch")


class Retention:
    """Parents stay. So does all that lies behind the best trials and the running ones.

    Of the rest, what only its own trial could use is freed. Children that later trials may start from, such
    as a step 1, are spares: the most recently used stay, up to `resources.spare_gigabytes`.
    """

    def __init__(self, workspace: Workspace, space: Space) -> None:
        self._workspace, self._store, self._space = workspace, workspace.store, space
        self._unshared: set[Stage] = set()
        self._spares: dict[Stage, int] = {}

    def trial_ended(self, candidate: Candidate) -> None:
        plan, shared = candidate.plan, set(graph([self._neighbour(candidate).model]))
        for stage in graph([plan.model]):
            if stage not in shared or (stage == plan.model and plan.model.role != "step1"):
                self._unshared.add(stage)
            elif _is_of_a_child(stage):
                self._spares[stage] = self._spares.pop(stage, 0)

    def free(self, needed: Iterable[Plan]) -> None:
        workspace = self._workspace
        workspace.hold(graph(plan.goal for plan in needed))
        # A pruned trial's stage may yet write a checkpoint, or finish, before it hears.
        kept = workspace.held | workspace.running.copy()
        unwanted = [stage for stage in self._unshared if stage.key not in kept]
        room = workspace.file.resources.spare_gigabytes * 1e9
        for stage in [stage for stage in reversed(self._spares) if stage.key not in kept]:
            self._spares[stage] = self._spares[stage] or sum(self._store.sizes(stage.key).values())
            room -= self._spares[stage]
            unwanted += [stage] * (room < 0)
        theirs = workspace.held_by_others() if unwanted else set()
        for stage in unwanted:
            self._unshared.discard(stage)
            self._spares.pop(stage, None)
            if stage.key not in theirs:
                self._store.free(stage)

    def _neighbour(self, candidate: Candidate) -> Plan:
        """The trial with every continuous setting a little off. No other trial shares more with it."""
        point, axes = dict(candidate.point), self._space.axes()
        for name, value in candidate.point.items():
            if isinstance(axis := axes[name], Range) and not axis.whole:
                point[name] = (cast(float, value) + (axis.low if value == axis.high else axis.high)) / 2
        budget = {name: value for name, value in candidate.plan.settings.items() if name in SCOUTING}
        moved = self._space.draw(lambda name, axis: point[name] if name in point else _first(axis))
        return self._workspace.plan(budget | moved)


def _first(axis: Axis) -> Scalar:
    return axis.low if isinstance(axis, Range) else axis[0]


def _is_of_a_child(stage: Stage) -> bool:
    model = stage.model if isinstance(stage, Fisher) else stage
    return isinstance(model, Training) and model.role in _CHILD_ROLES
