"""Tests the parent ranking and the pruning rule on published tables. Prints the tables of docs/search.md."""

import csv
import gzip
import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import click

from forebear.search.pruning import is_hopeless
from forebear.search.ranking import Ranked

TRIALS, SEARCHES = 24, 200


def ranking_losses(table):
    """The mean BLEU lost against the best parent. The overlap is the table's own."""
    children = defaultdict(list)
    for row in csv.DictReader(gzip.decompress(table.read_bytes()).decode().splitlines()):
        parent = Ranked(
            row["Transfer lang"],
            float(row["Transfer lang dataset size"]),
            float(row["Overlap subword-level"]),
        )
        children[float(row["Target lang dataset size"]) <= 25_000, row["Target lang"]].append(
            (parent, 100 * float(row["BLEU"]))
        )
    for small in (True, False):
        options = [parents for (is_small, _), parents in children.items() if is_small == small]
        lost = [
            max(bleu for _, bleu in each) - max(each, key=lambda option: option[0].merit)[1]
            for each in options
        ]
        yield "up to 25,000 pairs" if small else "larger", len(lost), fmean(lost)


def pruned_search(curves, grace):
    """The BLEU that pruning loses, and the share of validations that it saves."""
    complete, spent = [], 0
    for curve in curves:
        seen = range(1, len(curve) + 1)
        stop = next((n for n in seen if is_hopeless(curve[:n], n / len(curve), complete, grace)), None)
        spent += stop or len(curve)
        complete += [] if stop else [curve]
    return max(map(max, curves)) - max(map(max, complete)), 1 - spent / sum(map(len, curves))


def pruning_outcomes(table):
    """Each curve is read at ten even points, as our stages validate ten times."""
    tasks = defaultdict(list)
    for run in map(json.loads, gzip.decompress(table.read_bytes()).splitlines()):
        if curve := run.get("bleu_curve"):
            tasks[run["dataset_name"]].append([curve[(len(curve) * n - 1) // 10] for n in range(1, 11)])
    searches = [
        random.Random(seed).sample(curves, TRIALS) for curves in tasks.values() for seed in range(SEARCHES)
    ]
    for grace in (0.1, 0.3, 0.5, 0.7, 0.9):
        lost, saved = zip(*(pruned_search(curves, grace) for curves in searches), strict=True)
        yield grace, fmean(lost), fmean(each > 0 for each in lost), fmean(saved)


@click.command(help=__doc__)
@click.argument("tables", type=click.Path(exists=True, path_type=Path))
def main(tables):
    click.echo("| children | count | BLEU lost |")
    for group, count, lost in ranking_losses(tables / "transfer-bleu.csv.gz"):
        click.echo(f"| {group} | {count} | {lost:.2f} |")
    click.echo("\n| grace | BLEU lost | best run pruned | steps saved |")
    for grace, lost, missed, saved in pruning_outcomes(tables / "learning-curves.jsonl.gz"):
        click.echo(f"| {grace:.0%} | {lost:.2f} | {missed:.0%} | {saved:.0%} |")


if __name__ == "__main__":
    main()
