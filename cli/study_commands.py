"""The commands that run a study, or show one."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .options import OUT, PATH, SET, STORE, STUDY


def _study_command(function: Callable[..., None]) -> click.Command:
    return click.command()(STUDY(OUT(STORE(SET(function)))))


@_study_command
def train(**arguments: Any) -> None:
    """Train one fixed recipe, or each that the study compares."""
    from ..search import train

    _run(train, **arguments)


@_study_command
def search(**arguments: Any) -> None:
    """Search for the best recipe. The same command resumes."""
    from ..search import search

    _run(search, **arguments)


@click.command()
@OUT
@SET
def demo(out: Path, overrides: tuple[str, ...]) -> None:
    """Run a small real search: Galician to English, from 500 pairs."""
    from ..cluster.jobs import refuse_in_job_copy
    from ..search import InputError, search
    from ..spaces.locations import is_remote, settled
    from .demo import write_demo_study

    if is_remote(settled(out, "--out")):
        raise InputError("--out: the demo writes its corpora there, so give it a folder, not a bucket.")
    refuse_in_job_copy(out, "--out")
    _run(search, write_demo_study(out), out, None, overrides)


def _run(
    run: Callable[..., dict[str, Any]], study: Path, out: Path, store: Path | None, overrides: tuple[str, ...]
) -> None:
    from ..spaces.loading import load_study
    from .progress import showing_progress
    from .summary import show_result

    loaded = load_study(study, overrides)
    with showing_progress(loaded.file.search.metric) as observer:
        result = run(loaded, out, store=store, observer=observer)
    show_result(
        result,
        out,
        tracked_here=loaded.file.tracking == "mlflow" and not os.environ.get("MLFLOW_TRACKING_URI"),
    )
    if result.get("interrupted"):
        sys.exit(130)


@click.command()
@click.argument("out", type=PATH, metavar="DIR")
def report(out: Path) -> None:
    """Write a study's HTML report again, and print its path."""
    from ..spaces.locations import address, is_remote, settled
    from ..stages import bucket
    from ..stages.fetching import local_copy
    from ..tracking.report import RESULT_FILE, write_report

    with local_copy(place := settled(out, "DIR"), RESULT_FILE) as copy:
        page = write_report(copy)
        if is_remote(place):
            for name in (page.name, "trials.csv"):
                bucket.upload(copy / name, place / name)
    click.echo(address(out / page.name))


@click.command()
@click.argument("out", type=PATH, metavar="DIR")
@click.option("--port", type=click.IntRange(1, 65535), help="Default: 5000, or any free port.")
def ui(out: Path, port: int | None) -> None:
    """Serve MLflow's comparison page for a study, on this machine only."""
    import contextlib
    import signal

    from ..spaces.locations import settled
    from ..stages.fetching import local_copy
    from ..tracking.database import DATABASE_FILE
    from ..tracking.ui import serving

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        local_copy(settled(out, "DIR"), DATABASE_FILE) as copy,
        serving(copy, port) as (link, server),
    ):
        click.echo(link)
        click.echo("Open that link to compare the trials. Ctrl-C stops the server.", err=True)
        server.wait()


@click.command()
@click.argument("place", type=PATH, metavar="DIR")
@click.option("--forget", multiple=True, type=PATH, help="The folder of a study that no longer counts.")
@click.option("--dry-run", is_flag=True, help="Only say how much would be freed.")
def clean(place: Path, forget: tuple[Path, ...], dry_run: bool) -> None:
    """Free the stages that no study's result rests on. DIR is a store, or a study's folder."""
    from ..search import clean

    cleaned = clean(place, forget=forget, dry_run=dry_run)
    freed, kept = (f"{size / 1e6:,.1f} MB" for size in (cleaned.freed_bytes, cleaned.kept_bytes))
    click.echo(f"{'Would free' if dry_run else 'Freed'} {freed}, keeping {kept} for these studies:")
    for study in cleaned.studies:
        click.echo(f"  {study}")


COMMANDS = (train, search, demo, report, ui, clean)
