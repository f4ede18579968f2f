"""What the commands print on standard output."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from ..tracking.tables import METRIC_NAMES, main_table

if TYPE_CHECKING:
    from ..search.preview import Preview
    from ..spaces.loading import Study

_SAMPLES = 4
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _console() -> Console:
    """Users' text is never read as markup. In a file or a pipe, tables aren't squeezed."""
    width = None if Console().is_terminal else 160
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)


def printable(text: object) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub("\ufffd", str(text))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for title in header:
        table.add_column(title, overflow="fold", no_wrap=False)
    for row in rows:
        table.add_row(*(printable(cell) for cell in row))
    return table


def show_result(result: Mapping[str, Any], out: Path, *, tracked_here: bool) -> None:
    from ..spaces.locations import address

    console = _console()
    header, rows, caption = main_table(result)
    samples = (sample.values() for sample in result["samples"][:_SAMPLES])
    console.print(_table(["source", "winner", result["rival"], "reference"], map(list, samples)))
    console.print(_table(header, rows))
    console.print(caption, style="dim")
    console.print(f"\n{result['verdict']}\n", style="bold")
    console.print(f"Report:     {address(out / 'report.html')}")
    console.print(
        f"Translate:  forebear translate {shlex.quote(address(out / result['best']['model']))} < FILE"
    )
    if tracked_here:
        console.print(f"Compare:    forebear ui {shlex.quote(address(out))}")


def show_scores(systems: Sequence[Mapping[str, Any]], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(systems, indent=1))
        return

    def cell(score: Mapping[str, Any]) -> str:
        interval = f" ± {score['interval']:.2f}" if "interval" in score else ""
        p_value = f" (p = {score['p_value']:.3f})" if score.get("p_value") is not None else ""
        return f"{score['score']:.2f}{interval}{p_value}"

    metrics = [name for name in METRIC_NAMES if name in systems[0]]
    rows = ([system["system"], *(cell(system[name]) for name in metrics)] for system in systems)
    console = _console()
    console.print(_table(["system", *(METRIC_NAMES[name] for name in metrics)], rows))
    for name in metrics:
        console.print(f"{METRIC_NAMES[name]}: {systems[0][name]['signature']}")


def show_preview(study: "Study", preview: "Preview") -> None:
    from ..corpus.cleaning import counted
    from ..stages.cost import FLOPS_A_CORE, flops, target_tokens
    from ..stages.kinds import Training
    from .advice import advice_on_parents

    console, prepared = _console(), preview.prepared
    cleaning = (
        (name, f"{each.texts[0].lines:,}", counted(each.dropped) or "nothing")
        for name, each in prepared.cleaning.items()
    )
    console.print(_table(["corpus", "kept", "dropped"], cleaning))
    if any(each.dropped for each in prepared.cleaning.values()):
        console.print("`--dropped FILE` lists the dropped lines.")
    sets = {"validation": prepared.task.child.valid} | prepared.tests
    console.print(
        "Held out: " + ", ".join(f"{name} {pairs.source.lines:,}" for name, pairs in sets.items()) + " pairs."
    )

    if preview.ranking:
        latin = preview.latin_overlaps
        header = ["rank", "parent", "pairs", "subword overlap", *["if transliterated"] * bool(latin)]
        ranked = (
            [
                rank,
                each.name,
                "pretrained" if each.pretrained else f"{each.pairs:,}",
                f"{each.overlap:.1%}",
                *([f"{latin[each.name]:.1%}"] if latin else []),
            ]
            for rank, each in enumerate(preview.ranking, start=1)
        )
        console.print(_table(header, ranked))
        console.print("Parents are ranked by their overlap with the child and by their size.")

    searched = list(study.space.searched) if study.space else []
    first = "Its first trial" + ", fitted to `search.time` on a CPU" * bool(study.file.search.time)
    console.print(f"\nThe search varies {', '.join(searched)}. {first}:" if searched else "\nThe plan:")
    stages = dict.fromkeys(stage for plan in preview.plans for stage in plan.main_stages)
    minutes = {stage: 0 if stage in preview.stored else flops(stage) / FLOPS_A_CORE / 60 for stage in stages}
    planned = (
        [
            stage.label,
            f"{target_tokens(stage):,}" if isinstance(stage, Training) else "",
            "stored" if stage in preview.stored else f"{cost:.1f}" if cost else "",
        ]
        for stage, cost in minutes.items()
    )
    console.print(_table(["stage", "target tokens", "core-minutes"], planned))
    console.print(f"About {sum(minutes.values()):.0f} minutes on one recent CPU core with bfloat16.\n")
    if not study.file.parents:
        console.print(f"{advice_on_parents(study.file.source, study.file.target)}\n")
    for fault in sorted(preview.faults, key=lambda fault: not fault.minor):
        label, style = ("Note", "dim") if fault.minor else ("Warning", "bold")
        console.print(f"{label}: {printable(fault.message)}", style=style)
    warned = not all(fault.minor for fault in preview.faults)
    console.print("The study is valid, but its data needs a look." if warned else "The study is valid.")
