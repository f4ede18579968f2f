"""The arguments that several commands take."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path)
STUDY = click.argument("study", type=PATH)
SET = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a dotted key of the study file."
)
STORE = click.option("--store", type=PATH, help="A store to share between studies. Default: inside --out.")
OUT = click.option("--out", type=PATH, required=True, help="The study's folder.")
