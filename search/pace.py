"""How large a trial the time that is left allows."""

from collections.abc import Sequence
from math import inf

from ..stages.cost import FLOPS_A_CORE, FLOPS_A_GPU, flops
from ..stages.plans import Plan
from ..stages.store import Store

SHARE_FOR_TRIALS = 0.75
"""The rest of a time budget is for the baselines and the finalists' reruns."""
_RECENT = 4
# Until there is a model: the hardware may be slower than ours, and a search must end with one.
_CAUTION = 0.3


def affordable_flops(seconds: float | None, complete: Sequence[Plan], store: Store, gpus: float) -> float:
    """`gpus` is the share of one that a training gets. Finished trials show the pace, once there are any."""
    if seconds is None:
        return inf
    timed = [
        (flops(plan.model), manifest.facts["seconds"])
        for plan in complete[-_RECENT:]
        if flops(plan.model) and (manifest := store.manifest(plan.model.key))
    ]
    if not timed:
        return _CAUTION * seconds * (gpus * FLOPS_A_GPU or FLOPS_A_CORE)
    return float(seconds * sum(work for work, _ in timed) / sum(took for _, took in timed))
