"""TMX translation memories."""

import re
from collections.abc import Iterator

from .markup import CUT, attribute, elements, name_of, text_of, without_cuts
from .units import Request, Unit

# OmegaT writes inline tags as text, numbered: <f0>bold</f0>.
_OMEGAT_TAG = re.compile(r"</?([a-z]{1,2})\d+/?>")


def tmx_units(request: Request) -> Iterator[Unit]:
    omegat = False
    for element in elements(request, "header", "tu"):
        if name_of(element) == "header":
            omegat = element.get("creationtool", "").startswith("OmegaT")
            continue
        variants: dict[str, list[str]] = {}
        for segment in element.iter("{*}seg"):
            text = text_of(request, segment)
            if omegat:
                text = without_cuts(
                    _OMEGAT_TAG.sub(lambda tag: f"{CUT} {CUT}" if tag[1] == "br" else CUT, text)
                )
            if text.strip():
                variants.setdefault(attribute(segment.getparent(), "lang"), []).append(text)
        # A language that a unit has twice offers another translation.
        for choice in range(max(map(len, variants.values()), default=1)):
            texts = [each[choice] if choice < len(each) else each[0] for each in variants.values()]
            yield Unit(element.sourceline, tuple(variants), texts)
