"""The commands that look at corpora and train nothing."""

from pathlib import Path

import click

from .options import FETCHED, PATH, SET, STORE, STUDY


@click.command()
@STUDY
@click.option("--out", type=PATH, help="A study's folder, to see which stages it has already.")
@STORE
@click.option("--dropped", type=PATH, help="A new file in which to list the dropped lines.")
@SET
def check(
    study: Path, out: Path | None, store: Path | None, dropped: Path | None, overrides: tuple[str, ...]
) -> None:
    """Validate a study; show faults in its data, what cleaning drops, the parents, the plan and its cost."""
    from ..search.preview import preview
    from ..spaces.loading import load_study
    from .progress import showing_progress
    from .summary import show_preview

    loaded = load_study(study, overrides)
    with showing_progress(loaded.file.search.metric) as observer:
        found = preview(loaded, out, store, observer, dropped)
    show_preview(loaded, found)


@click.command()
@click.argument("path", type=FETCHED)
@click.option("--source", required=True, metavar="LANGUAGE", help="The language to translate from.")
@click.option("--target", required=True, metavar="LANGUAGE", help="The language to translate into.")
@click.option(
    "--columns", nargs=2, metavar="SOURCE TARGET", help="The sides' headings, or their numbers from 1."
)
@click.option("--sheet", help="The sheet of a workbook.")
def corpus(path: Path, source: str, target: str, columns: tuple[str, str] | None, sheet: str | None) -> None:
    """Print a corpus's pairs as they are read, before cleaning: a JSON object a line."""
    from ..corpus.formats import locate
    from ..spaces.data import Table
    from .pairs import print_pairs

    named = [int(column) if column.isdecimal() else column for column in columns or ()]
    table = Table.parse({"path": path, "columns": named, "sheet": sheet})
    print_pairs(locate(table.model_copy(update={"path": path}), (source, target)))


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[PATH]...")
@click.option("--source", metavar="LANGUAGE", help="The language to translate from. Default: the smallest.")
@click.option("--target", metavar="LANGUAGE", help="The language to translate into. Default: the commonest.")
@click.option("--out", type=PATH, default="study.yaml", show_default=True, help="The new study file.")
def init(paths: tuple[Path, ...], source: str | None, target: str | None, out: Path) -> None:
    """Write a study for the corpora in these folders and files, or in the current folder."""
    from .starter import write_starter

    write_starter(paths or (Path(),), source, target, out)


COMMANDS = (init, check, corpus)
