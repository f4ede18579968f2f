"""The study file that `init` writes."""

import os
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from io import StringIO
from pathlib import Path

import click
from ruamel.yaml import YAML

from ..corpus.casting import Cast, Part, cast
from ..corpus.discovery import Found, Role, discover
from ..spaces.errors import InputError
from ..spaces.study import StudyFile
from .advice import advice_on_parents
from .summary import printable

_PAIRS_FOR_SMALL = 20_000


def write_starter(paths: Sequence[Path], source: str | None, target: str | None, out: Path) -> None:
    if out.exists():
        raise InputError(f"{out} exists already. Move it away, or choose another --out.")

    def note(message: str) -> None:
        click.echo(printable(message), err=True)

    found = discover(paths, [language for language in (source, target) if language], note)
    chosen = cast(found, source, target, note)
    sections = list(_sections(chosen, out.resolve().parent))
    StudyFile.parse({key: value for _, section in sections for key, value in section.items()})
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as file:
            file.write("\n".join(_written(comment, section) for comment, section in sections))
    except OSError as error:
        raise InputError(f"Can't write {out}: {error.strerror}. Choose another --out.") from None

    child = chosen.child
    used = [child.corpora, *(part.corpora for part in chosen.parents.values()), *chosen.monolingual.values()]
    if unused := {str(each.path): None for each in found if not any(each in corpora for corpora in used)}:
        note(f"Not used: {', '.join(unused)}.")
    parents = f"the parents {', '.join(chosen.parents)}" if chosen.parents else "no parents"
    click.echo(printable(f"Wrote {out}: {child.source} to {child.target}, with {parents}."))
    if not (source and target):
        click.echo("For another direction, remove it and run again with --source and --target.")
    if not chosen.parents:
        click.echo(f"\n{advice_on_parents(child.source, child.target)}\n")
    click.echo(f"Next: forebear check {shlex.quote(str(out))}")


def _sections(chosen: Cast, folder: Path) -> Iterator[tuple[str, Mapping[str, object]]]:
    """Each block of keys, under its comment."""
    child = chosen.child
    yield "Paths start at this file's folder.", {"source": child.source, "target": child.target}
    data = _sets(child, folder, "train", "valid")
    if tests := child.of("test"):
        entries = [_entry(each, child, folder) for each in tests]
        names = [each.sheet or each.path.name for each in tests]
        if len(set(names)) < len(names) or "path" in names:
            names = [f"{name} {number}" for number, name in enumerate(names, start=1)]
        data["test"] = dict(zip(names, entries, strict=True)) if len(tests) > 1 else entries[0]
    yield "The small corpus. With no `valid` or `test`, one is held out of `train`.", {"data": data}
    if chosen.parents:
        parents = {
            name: _sets(part, folder, "train", "valid")
            | ({} if part.source == name else {"source": part.source})
            for name, part in chosen.parents.items()
        }
        yield "The corpora to transfer from. The search chooses among them.", {"parents": parents}
    else:
        yield advice_on_parents(child.source, child.target), {}
    if chosen.monolingual:
        texts = {side: [_relative(t.path, folder) for t in own] for side, own in chosen.monolingual.items()}
        yield "Text in one language, for language models and back-translation.", {"monolingual": texts}
    if child.pairs + sum(part.pairs for part in chosen.parents.values()) < _PAIRS_FOR_SMALL:
        yield "For so few pairs. Without this key, the search tries `small` too.", {"model": "tiny"}
    yield (
        "With no `recipe`, Forebear chooses what to search. Raise the time and run again to search on.",
        {"search": {"time": "1h"}},
    )


def _sets(part: Part, folder: Path, *roles: Role) -> dict[str, object]:
    listed = {role: [_entry(each, part, folder) for each in part.of(role)] for role in roles}
    return {role: entries if len(entries) > 1 else entries[0] for role, entries in listed.items() if entries}


def _entry(found: Found, part: Part, folder: Path) -> object:
    entry, path = found.entry(part.source), _relative(found.path, folder)
    settings = {
        key: value for key, value in (("columns", list(entry.columns)), ("sheet", entry.sheet)) if value
    }
    return {"path": path} | settings if settings else path


def _relative(path: Path, folder: Path) -> str:
    """Relative if they are near each other, so that the two can be moved together."""
    whole = path.parent.resolve() / path.name
    relative = os.path.relpath(whole, folder)
    if relative.startswith(f"..{os.sep}" * 2):
        return str(whole)
    return f"./{relative}" if relative.startswith("~") else relative


def _written(comment: str, section: Mapping[str, object]) -> str:
    text, yaml = StringIO(), YAML()
    yaml.width = 4096
    if section:
        yaml.dump(section, text)
    return f"{textwrap.indent(comment, '# ')}\n{text.getvalue()}"
