"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ..spaces.errors import InputError

_PATH = click.Path(path_type=Path)
_STUDY = click.argument("study", type=_PATH)
_SET = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a dotted key of the study file."
)
_STORE = click.option("--store", type=_PATH, help="A store to share between studies. Default: inside --out.")
_OUT = click.option("--out", type=_PATH, required=True, help="The study's folder.")


def main() -> None:
    from ..stages.events import StageError

    try:
        commands()
    except (InputError, StageError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="forebear")
def commands() -> None:
    """Find the best way to build a translation model from a few thousand sentence pairs."""


def _study_command(function: Callable[..., None]) -> click.Command:
    return commands.command()(_STUDY(_OUT(_STORE(_SET(function)))))


@commands.command()
@_STUDY
@click.option("--out", type=_PATH, help="A study's folder, to see which stages it has already.")
@_STORE
@_SET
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


@commands.command()
@_OUT
@_SET
def demo(out: Path, overrides: tuple[str, ...]) -> None:
    """Run a small real search: Galician to English, from 500 pairs."""
    from ..search import search
    from .demo import write_demo_study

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


@commands.command()
@click.argument("models", nargs=-1, required=True, type=_PATH, metavar="MODEL...")
@click.option("--beam", type=click.IntRange(min=1), help="1 is greedy. Default: the study's.")
@click.option("--length-penalty", type=click.FloatRange(min=0), help="Default: the study's.")
def translate(models: tuple[Path, ...], beam: int | None, length_penalty: float | None) -> None:
    """Translate standard input, line for line. Several models are an ensemble."""
    from ..model.translator import Translator
    from .pipe import translate_pipe

    translate_pipe(Translator.load(*models, beam=beam, length_penalty=length_penalty))


@commands.command()
@click.argument("hypotheses", nargs=-1, required=True, type=_PATH, metavar="HYP...")
@click.option("--ref", "reference", type=_PATH, required=True, help="The reference translations.")
@click.option("--language", help="The target language, which chooses BLEU's tokeniser.")
@click.option(
    "--bertscore",
    metavar="MODEL",
    help="Add BERTScore with this model; `default` is bert-score's for the language.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def score(
    hypotheses: tuple[Path, ...], reference: Path, language: str | None, bertscore: str | None, as_json: bool
) -> None:
    """Score translations. With several systems, test each against the first."""
    from ..scoring.files import score_files
    from .summary import show_scores

    show_scores(score_files(hypotheses, reference, language, bertscore), as_json=as_json)


@commands.command()
@click.argument("model", type=_PATH)
@click.option("--format", "file_format", type=click.Choice(["transformers", "ctranslate2"]), required=True)
@click.option("--out", type=_PATH, required=True, help="A new folder.")
def export(model: Path, file_format: str, out: Path) -> None:
    """Write a model that another library loads without Forebear."""
    from ..model.export import export

    export(model, file_format, out)


@commands.command()
@click.argument("out", type=_PATH, metavar="DIR")
def report(out: Path) -> None:
    """Write a study's HTML report again, and print its path."""
    from ..tracking.report import write_report

    click.echo(write_report(out))


@commands.command()
@click.argument("out", type=_PATH, metavar="DIR")
@click.option("--port", type=click.IntRange(1, 65535), help="Default: 5000, or any free port.")
def ui(out: Path, port: int | None) -> None:
    """Serve MLflow's comparison page for a study, on this machine only."""
    import contextlib
    import signal

    from ..tracking.ui import serving

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), serving(out, port) as (link, server):
        click.echo(link)
        click.echo("Open that link to compare the trials. Ctrl-C stops the server.", err=True)
        server.wait()
