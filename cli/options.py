"""The arguments that several commands take."""

from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
STUDY = click.argument("study", type=PATH)
SET = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a dotted key of the study file."
)
STORE = click.option(
    "--store", type=PATH, help="A store to share between studies: a folder or s3://. Default: inside --out."
)
OUT = click.option("--out", type=PATH, required=True, help="The study's folder, or s3://bucket/path.")


class _Fetched(click.Path):
    """A file or folder to read. One in a bucket is copied here for as long as the command runs."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        from ..spaces.locations import is_remote, settled

        if not is_remote(settled(value, "the path")):
            return Path(value)
        from ..stages.fetching import local_copy

        assert ctx
        return ctx.with_resource(local_copy(Path(value)))


FETCHED = _Fetched()
