"""What TMX and XLIFF have in common: reading XML safely, and a segment's text without its tags."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from .units import Request
from .unpacking import open_bytes

Element = Any
# What these hold is the original document's own markup.
_CODES = {"bpt", "ept", "ph", "it", "ut", "x", "bx", "ex", "sc", "ec"}
_LINE_BREAK = re.compile(r"(?i)<br\b|^(x-)?(lb|br|xlf:lb|tab)$|^(\s|\\n)+$")
# An editor that saves a UTF-16 memory as UTF-8 leaves its declaration as it was.
_STALE_DECLARATION = re.compile(rb"(?i)<\?xml[^>]*utf-16")
_DEEPEST = 100
CUT = "\0"
"""Marks where a tag stood. XML can't hold it."""


def elements(request: Request, *names: str) -> Iterator[Element]:
    """Each element of these names, once it is complete. All before it is freed, so memory stays level."""
    with open_bytes(request.path) as file:
        parser = etree.iterparse(
            file,
            tag=[f"{{*}}{name}" for name in names],
            encoding="utf-8" if _STALE_DECLARATION.match(file.peek()) else None,
            resolve_entities="internal",
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
            # Trados embeds whole documents. Before 2.11, libxml2 would also stop bounding entities.
            huge_tree=etree.LIBXML_VERSION >= (2, 11),
        )
        try:
            for _, element in parser:
                yield element
                element.clear()
                for done in (element, *element.iterancestors()):
                    while done.getprevious() is not None and (parent := done.getparent()) is not None:
                        del parent[0]
        except etree.XMLSyntaxError as error:
            first = next(iter(parser.error_log.filter_from_errors()), None)
            line, problem = (first.line, first.message) if first else (error.lineno, error.msg)
            raise request.error(
                line, f"not valid XML ({problem.strip()}). Mend it there, or export it again as UTF-8."
            ) from None


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element, name: str) -> str:
    """In any namespace: `lang` finds `xml:lang` too."""
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), "")


def text_of(request: Request, segment: Element) -> str:
    return without_cuts("".join(_pieces(request, segment, 0))) if len(segment) else segment.text or ""


def without_cuts(text: str) -> str:
    """Where a tag stood between two spaces, one is enough."""
    first, *rest = text.split(CUT)
    pieces = [first]
    for piece in rest:
        if piece := piece.lstrip(" ") if pieces[-1].endswith(" ") else piece:
            pieces.append(piece)
    return "".join(pieces)


def _pieces(request: Request, element: Element, depth: int) -> Iterator[str]:
    if depth > _DEEPEST:
        raise request.error(element.sourceline, f"tags are nested more than {_DEEPEST} deep. Remove them.")
    yield element.text or ""
    for child in element:
        name = name_of(child)
        if name in _CODES:
            hints = (child.text, *map(child.get, ("type", "ctype", "subType", "equiv-text", "equiv")))
            yield f"{CUT} {CUT}" if any(_LINE_BREAK.search(hint) for hint in hints if hint) else CUT
        elif name == "cp" or child.get("mtype") == "x-sdl-deleted" or attribute(child, "tctype") == "del":
            yield CUT
        else:
            yield from _pieces(request, child, depth + 1)
        yield child.tail or ""
