"""The commands that look at corpora and train nothing."""

from pathlib import Path

import click

from .options import PATH, SET, STORE, STUDY


@click.command()
@STUDY
@click.option("--out", type=PATH, help="A study's folder, to see which stages it has already.")
@STORE
@SET
def check(study: Path, out: Path | None, store: Path | None, overrides: tuple[str, ...]) -> None:
    """Validate a study; show what cleaning drops, the ranked parents, the plan and its cost."""
    from ..search.preview import preview
    from ..spaces.loading import load_study
    from .progress import showing_progress
    from .summary import show_preview

    loaded = load_study(study, overrides)
    with showing_progress(loaded.file.search.metric) as observer:
        found = preview(loaded, out, store, observer)
    show_preview(loaded, found)


COMMANDS = (check,)
