"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import sys

import click

from ..spaces.errors import InputError
from . import data_commands, model_commands, study_commands


def main() -> None:
    from ..stages.events import StageError

    try:
        commands()
    except (InputError, StageError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    commands=[*data_commands.COMMANDS, *study_commands.COMMANDS, *model_commands.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="forebear")
def commands() -> None:
    """Find the best way to build a translation model from a few thousand sentence pairs."""
