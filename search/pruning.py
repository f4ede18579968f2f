"""When to give up on a trial. benchmarks/policies.py tests the rule on published learning curves."""

from collections.abc import Iterable, Sequence
from statistics import fmean, median

from ..stages.records import Record

GRACE = 0.7
_FEWEST_PEERS = 4


def is_hopeless(
    scores: Sequence[float], progress: float, peers: Sequence[Sequence[float]], grace: float = GRACE
) -> bool:
    """Whether a run's best score so far is below the median of its peers' at the same validation.

    `progress` is the share of its steps that it has taken. A run at its end is left to finish.
    """
    reached = [max(peer[: len(scores)]) for peer in peers if len(peer) >= len(scores)]
    return grace <= progress < 1 and len(reached) >= _FEWEST_PEERS and max(scores) < median(reached)


def lead_over_curves(records: Iterable[Record], metric: str) -> float:
    """What a pruned trial's score lacks to compare with complete ones'.

    A curve is greedy, and may be of a sample of the validation set, which can be easier or harder.
    """
    leads = [
        record.valid[metric] - max(point[metric] for point in record.curve)
        for record in records
        if record.state == "complete" and record.curve and metric in record.curve[0]
    ]
    return fmean(leads) if leads else 0.0
