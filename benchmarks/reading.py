"""Times `forebear corpus` on each format, at several sizes, with Multi30k's captions."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import click

from forebear.corpus.moses import find_sides, read_pairs

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
FORMATS = ("moses", "tsv", "csv", "jsonl", "parquet", "tmx", "xliff", "po", "xlsx")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--pairs", "sizes", multiple=True, default=(200, 20_000, 200_000))
def main(data, sizes):
    with tempfile.TemporaryDirectory() as folder:
        for ending in FORMATS:
            figures = []
            for size in sizes:
                path = Path(folder, f"train.{ending}")
                # In a child, because a program's peak memory starts at that of the one that launched it.
                if not (writer := os.fork()):
                    write(data, path, size)
                    os._exit(0)
                os.waitpid(writer, 0)
                figures.append(f"{size:,} pairs {read(path)}")
            click.echo(f"{ending}: {'; '.join(figures)}")


def write(data, path, size):
    from corpus_files import WRITERS, saved

    captions = read_pairs(*find_sides(data / "multi30k/train", "de", "en"))
    pairs = [(f"{p.source} {n}", f"{p.target} {n}") for n, p in enumerate(islice(cycle(captions), size))]
    if path.suffix == ".moses":
        for side, language in enumerate(("az", "en")):
            saved(path.parent, f"{path.name}.{language}", "".join(f"{pair[side]}\n" for pair in pairs))
    else:
        saved(path.parent, path.name, WRITERS[path.suffix[1:]](pairs))


def read(path):
    command = [Path(sys.executable).with_name("forebear"), "corpus", path, "--source=az", "--target=en"]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{path.name} was not read.")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s ({cpu:.1f} s of CPU), {usage.ru_maxrss / 1000:.0f} MB"


if __name__ == "__main__":
    main()
