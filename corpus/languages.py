"""Language codes and names, as people write them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

_LONGEST_LABEL = 60
# Loose, because real files have tags that are not BCP 47: DA-01, sr@latin, en_US.UTF-8.
_TAG = re.compile(r"[a-z]{2,3}(?:[-_@](?:[a-z]{2}|\d{2,3}|latin|cyrillic|valencia|[a-z]{4}))*(?:\.utf-?8)?")
_GETTEXT_SCRIPTS = {"latin": "latn", "cyrillic": "cyrl"}
_FILLERS = {"text", "texts", "sentence", "sentences", "segment", "string", "phrase", "content", "language"}
SOURCE_WORDS = {"source", "src", "original", "input", "msgid"}
TARGET_WORDS = {"target", "tgt", "trg", "translation", "translated", "output", "reference", "msgstr"}


class Tag(NamedTuple):
    language: str
    script: str | None = None
    region: str | None = None


def words_of(label: str) -> list[str]:
    """`sourceString`, `source_string` and `Source string` are the same two words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", label[:_LONGEST_LABEL]))
    return [word for word in re.split(r"[\s_():\[\]-]+", spaced.casefold()) if word]


def key_words(label: str) -> list[str]:
    return [word for word in words_of(label) if word not in _FILLERS]


@lru_cache(maxsize=4096)
def tag_of(label: str) -> Tag | None:
    """The language of a code, a name or a heading: `EN-GB`, `eng_Latn`, `English (UK)`, `text_en`."""
    if len(label) > _LONGEST_LABEL:
        return None
    label = unicodedata.normalize("NFKC", label).strip()
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]", label):
        outer, inner = tag_of(bracketed[1]), tag_of(bracketed[2])
        if not outer:
            return inner if set(key_words(bracketed[1])) <= SOURCE_WORDS | TARGET_WORDS else None
        return inner if inner and inner.language == outer.language else _qualified(outer, bracketed[2])
    words = [word for word in key_words(label) if word not in SOURCE_WORDS | TARGET_WORDS]
    spelt = "-".join(words) if all(map(str.isalpha, words)) else ""
    return _from_code(label.lower()) or _from_name(" ".join(words)) or _from_code(spelt)


def matching(labels: Sequence[str], language: str) -> list[int]:
    """Where the labels name the language. `pt` matches `pt-BR` unless plain `pt` is there too."""
    wanted = tag_of(language)
    if wanted is None:
        return [at for at, label in enumerate(labels) if key_words(label) == key_words(language) != []]
    tags = [tag_of(label) for label in labels]
    exact = [at for at, tag in enumerate(tags) if tag == wanted]
    return exact or [at for at, tag in enumerate(tags) if tag and _compatible(tag, wanted)]


def same_language(first: str, second: str) -> bool:
    return first == second or bool(matching([first], second))


def base_language(label: str) -> str:
    """`pt` for `pt_BR`, `por` and `Portuguese`. A label that names no language is its own."""
    return tag.language if (tag := tag_of(label)) else label


def usual_script(tag: Tag) -> str | None:
    """The ISO 15924 code of the script that the tag names or implies."""
    from langcodes.data_dicts import LIKELY_SUBTAGS

    likely = LIKELY_SUBTAGS.get(f"{tag.language}-{tag.region}") or LIKELY_SUBTAGS.get(tag.language)
    return tag.script or (likely.split("-")[1] if likely else None)


def _compatible(first: Tag, second: Tag) -> bool:
    if first.language != second.language or len({first.region, second.region} - {None}) > 1:
        return False
    # zh-TW implies a script, and plain zh does not.
    scripts = {usual_script(tag) for tag in (first, second) if tag.script or tag.region}
    return len(scripts - {None}) <= 1


def _from_code(code: str) -> Tag | None:
    if not _TAG.fullmatch(code):
        return None
    import langcodes

    language, *rest = re.split(r"[-_@]", code.partition(".")[0])
    rest = [_GETTEXT_SCRIPTS.get(part, part) for part in rest]
    script = next((part for part in rest if len(part) == 4), None)
    region = next((part for part in rest if re.fullmatch(r"[a-z]{2}|\d{3}", part)), None)
    tag = "-".join(filter(None, (language, script, region)))
    if not langcodes.tag_is_valid(tag):
        return None
    found = langcodes.Language.get(tag).prefer_macrolanguage()
    # Corpora call Bokmål `no` as often as `nb`.
    name = "no" if found.language == "nb" else found.language
    return Tag(name, found.script, found.territory) if name else None


def _from_name(name: str) -> Tag | None:
    """Shorter names are left to be codes: `id` is also what somebody calls Ladin."""
    code = _look_up("language", name) if len(name) > 3 or not name.isascii() else None
    return _from_code(code.lower()) if code else None


def _qualified(tag: Tag, qualifier: str) -> Tag:
    region = _look_up("territory", qualifier) or (qualifier if re.fullmatch("[A-Z]{2}", qualifier) else None)
    script = _look_up("script", qualifier)
    return Tag(tag.language, script or tag.script, None if script else region or tag.region)


def _look_up(category: str, name: str) -> str | None:
    """Exactly, unlike `langcodes.find`, which takes any text that starts with a name."""
    from language_data.names import get_trie_value, normalize_name

    names, key = _names(category), normalize_name(name)
    return str(get_trie_value(names, key)) if key in names else None


@cache
def _names(category: str) -> Any:
    from language_data.names import load_trie
    from language_data.util import data_filename

    return load_trie(data_filename(f"trie/und/name_to_{category}.marisa"))
