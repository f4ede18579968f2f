"""Times `forebear train` on a very large parent, from the raw files to the first steps, and then again.

The parent is made by joining two Multi30k captions a line, which gives distinct pairs as long as news.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from forebear.corpus.moses import find_sides, read_pairs


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--pairs", default=5_000_000)
def main(data, pairs):
    captions, draw = list(read_pairs(*find_sides(data / "multi30k/train", "de", "en"))), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "train.de").open("w") as german, Path(folder, "train.en").open("w") as english:
            for _ in range(pairs):
                first, second = draw.choices(captions, k=2)
                german.write(f"{first.source} {second.source}\n")
                english.write(f"{first.target} {second.target}\n")
        study = {
            "source": "az",
            "target": "en",
            "data": {split: str(data / "tatoeba/az-en" / split) for split in ("train", "valid", "test")},
            "parents": {"de": {"train": "train", "valid": str(data / "multi30k/valid")}},
            "model": "tiny",
            "recipe": {"lineage": ["de"]},
            "parent_training": {"max_steps": 1, "batch_tokens": 1024},
            "child_training": {"max_steps": 0},
            "decoding": {"beam": 1},
            "tracking": "none",
        }
        Path(folder, "study.yaml").write_text(json.dumps(study))
        for run in ("first", "second"):
            started = time.perf_counter()
            command = [Path(sys.executable).with_name("forebear"), "train", "study.yaml", "--out", "out"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
            click.echo(f"{run} run: {time.perf_counter() - started:.0f} s; peak memory so far {peak:.1f} GB")


if __name__ == "__main__":
    main()
