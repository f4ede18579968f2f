"""Times what users and workers wait for, and prints that table of docs/performance.md.

Run it with nothing else running. It uses the GPU if there is one, and Ray if it is installed.
"""

import json
import subprocess
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import click
from speed import CORPORA, FOREBEAR, ON_GPU, row

from forebear.search import Observer, search, train

TRIALS = 10
CHILDREN = {"az": ("tatoeba/az-en", "az"), "news": CORPORA["news"]} | (
    {"multi30k": CORPORA["multi30k"]} if ON_GPU else {}
)


def write_study(data, child, folder, **changes):
    corpus, language = CHILDREN[child]
    study = {
        "source": language,
        "target": "en",
        "data": {split: str(data / corpus / split) for split in ("train", "valid", "test")},
        "parents": {"tr": {split: str(data / "tatoeba/tr-en" / split) for split in ("train", "valid")}},
        "model": "base" if ON_GPU else "tiny",
        "parent_training": {"max_steps": 400},
        "tracking": "none",
    }
    (folder / "study.yaml").write_text(json.dumps(study | changes))
    return folder / "study.yaml"


def validation_share(data, child, folder):
    """Of a child stage with default settings, once its parent is stored."""
    # The child that fetches the parent has another seed, or its start's scores would be reused.
    for changes in ({"child_training": {"max_steps": 0}, "child_seed": 2}, {}):
        study = write_study(data, child, folder, recipe={"method": "tm"}, **changes)
        stages = train(study, folder / child, store=folder / "store")["stages"]
    return stages["validation_seconds"] / (stages["validation_seconds"] + stages["step_seconds"])


class Gaps(Observer):
    """From a trial's last step to the next first step of any trial."""

    def __init__(self):
        self.seconds, self._ended = [], []

    def stage(self, event):
        progress = event.progress
        if event.label.endswith("step 2") and progress and progress.total:
            if progress.done == progress.total and not progress.validation:
                self._ended.append(time.perf_counter())
            elif progress.done == 0 and self._ended:
                self.seconds.append(time.perf_counter() - self._ended.pop(0))


def gaps_between_trials(data, folder):
    recipe, gaps = {"method": "tsft"}, Gaps()
    if find_spec("ray"):
        run, space = search, {"recipe": recipe | {"distill_weight": {"float": [1, 8]}}}
        space["search"] = {"trials": TRIALS, "finalists": 1, "seeds": 0, "baselines": [], "prune": False}
    else:
        run, space = train, {"compare": {n: recipe | {"distill_weight": n + 1} for n in range(TRIALS)}}
    study = write_study(data, "az", folder, child_training={"max_steps": 300}, **space)
    run(study, folder / "trials", store=folder / "store", observer=gaps)
    return gaps.seconds


def first_line(*arguments):
    started = time.perf_counter()
    with subprocess.Popen([*FOREBEAR, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"Salam!\n")
        process.stdin.flush()
        process.stdout.readline()
        seconds = time.perf_counter() - started
        process.communicate()
    return f"{seconds:.1f} s"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
def main(data):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for child in CHILDREN:
            row(
                f"Validation's share of a child stage, {child}",
                f"{validation_share(data, child, folder):.0%}",
            )
        gaps = gaps_between_trials(data, folder)
        row("Between trials", f"{median(gaps):.2f} s, from {min(gaps):.2f} to {max(gaps):.2f}")
        row("`forebear --help`", first_line("--help"))
        row("The first line of `translate`", first_line("translate", folder / "az/best"))


if __name__ == "__main__":
    main()
