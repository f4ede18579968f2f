"""The report: one page that opens offline, made from the result alone."""

from importlib.resources import files
from pathlib import Path

from ..spaces.errors import InputError
from ..stages.files import read_json, write_atomically
from .tables import METRIC_NAMES, main_table
from .trials_csv import trials_csv

RESULT_FILE = "result.json"


def write_report(out: Path) -> Path:
    from jinja2 import Environment, StrictUndefined

    from .plots import plots

    try:
        result = read_json(out / RESULT_FILE)
    except (OSError, ValueError):
        raise InputError(
            f"{out} has no readable {RESULT_FILE}. Name the --out folder of a finished study."
        ) from None
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(
        (files(__package__) / "report.html").read_text(encoding="utf-8")
    )
    page = template.render(
        result=result, table=main_table(result), plots=plots(result), metric_names=METRIC_NAMES
    )
    write_atomically(out / "trials.csv", trials_csv(result["trials"]))
    write_atomically(out / "report.html", page.encode())
    return out / "report.html"
