"""A result's main table, as text that the terminal and the report both show."""

from collections.abc import Mapping
from typing import Any

METRIC_NAMES = {"bleu": "BLEU", "chrf": "chrF", "bertscore": "BERTScore"}


def main_table(result: Mapping[str, Any]) -> tuple[list[str], list[list[str]], str]:
    """The header, the rows and a caption."""
    best, metric = result["best"], result["metric"]
    rows = [*result["recipes"], *result["baselines"].values()]
    columns: dict[str, list[str]] = {
        "system": [row["name"] + " (winner)" * is_winner(row, result) for row in rows],
        f"valid {METRIC_NAMES[metric]}": [f"{row['valid_mean']:.1f}" for row in rows],
    }
    for name in best["test"]:
        columns[f"test {METRIC_NAMES[name]}"] = [_with_spread(row, name) for row in rows]
    columns["ensemble BLEU"] = [f"{row['ensemble']['bleu']:.1f}" if "ensemble" in row else "" for row in rows]
    columns["p"] = [_probability(row["p_value"]) for row in rows]
    columns["p, seeds"] = [_probability(row.get("p_value_over_seeds")) for row in rows]
    filled = {title: cells for title, cells in columns.items() if any(cells)}

    tested = "BLEU" if metric == "bleu" else "chrF"
    caption = f"p: paired bootstrap of test {tested} against the winner."
    if any("test_spread" in row for row in rows):
        caption = (
            f"Means ± standard deviations over child seeds; the parents were trained once. {caption} "
            "It uses each system's best seed on validation data."
        )
    if "p, seeds" in filled:
        caption += " p, seeds: Welch's test over the seeds."
    return list(filled), [list(cells) for cells in zip(*filled.values(), strict=True)], caption


def is_winner(row: Mapping[str, Any], result: Mapping[str, Any]) -> bool:
    return bool(row.items() <= result["best"].items())


def _with_spread(row: Mapping[str, Any], metric: str) -> str:
    spread = f" ± {row['test_spread'][metric]:.1f}" if "test_spread" in row else ""
    return f"{row['test_mean'][metric]:.1f}{spread}"


def _probability(p_value: float | None) -> str:
    return "" if p_value is None else f"{p_value:.3f}"
