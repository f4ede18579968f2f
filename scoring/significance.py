"""Whether a difference between systems is more than the luck of the test set."""

from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.significance import PairedTest

from .metrics import Scorer

RESAMPLES = 1000
SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: float
    """Half the width of the 95% confidence interval."""
    p_value: float | None
    """Against the first system."""
    signature: str


def paired_bootstrap(systems: Sequence[Sequence[str]], scorer: Scorer) -> list[dict[str, Estimate]]:
    test = PairedTest([(str(n), s) for n, s in enumerate(systems)], scorer.metrics, None, "bs", RESAMPLES)
    signatures, table = test()
    estimates: list[dict[str, Estimate]] = [{} for _ in systems]
    for name, (column, signature) in zip(scorer.metrics, signatures.items(), strict=True):
        results = [result for result in table[column] if not isinstance(result, str)]
        for index, result in enumerate(results):
            # sacrebleu gives two equal systems the lowest p that there is.
            p_value = 1.0 if index and result.score == results[0].score else result.p_value
            estimates[index][name] = Estimate(result.score, float(result.ci or 0), p_value, str(signature))
    return estimates
