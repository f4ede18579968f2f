"""The commands that use a trained model or its output."""

from pathlib import Path

import click

from .options import FETCHED, PATH


@click.command()
@click.argument("models", nargs=-1, required=True, type=FETCHED, metavar="MODEL...")
@click.option("--beam", type=click.IntRange(min=1), help="1 is greedy. Default: the study's.")
@click.option("--length-penalty", type=click.FloatRange(min=0), help="Default: the study's.")
def translate(models: tuple[Path, ...], beam: int | None, length_penalty: float | None) -> None:
    """Translate standard input, line for line. Several models are an ensemble."""
    from ..model.translator import Translator
    from .pipe import translate_pipe

    translate_pipe(Translator.load(*models, beam=beam, length_penalty=length_penalty))


@click.command()
@click.argument("hypotheses", nargs=-1, required=True, type=FETCHED, metavar="HYP...")
@click.option("--ref", "reference", type=FETCHED, required=True, help="The reference translations.")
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


@click.command()
@click.argument("model", type=FETCHED)
@click.option("--format", "file_format", type=click.Choice(["transformers", "ctranslate2"]), required=True)
@click.option("--out", type=PATH, required=True, help="A new folder.")
def export(model: Path, file_format: str, out: Path) -> None:
    """Write a model that another library loads without Forebear."""
    from ..model.export import export

    export(model, file_format, out)


COMMANDS = (translate, score, export)
