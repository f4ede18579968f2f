import random
import re

import pytest
import toy
from corpus_files import WRITERS, saved

from forebear.corpus.alignment import shifted_stretches
from forebear.corpus.faults import find_faults
from forebear.corpus.formats import locate

WORDS = {
    "en": "the house is near our river and they would like to walk there with children every morning",
    "de": "das Haus ist nahe unserem Fluss und sie möchten gern zu gehen dort mit Kindern jeden Morgen",
    "ru": "этот дом стоит около нашей реки и они бы хотели чтобы гулять там с детьми каждое утро",
}


def corpus(language, size=300):
    draw = random.Random(0)
    meanings = [draw.choices(range(17), k=draw.randint(2, 25)) for _ in range(size)]
    return [[" ".join(WORDS[side].split()[w] for w in m) for m in meanings] for side in (language, "en")]


def faults(folder, language, sources, targets, **options):
    for side, texts in ((language, sources), ("en", targets)):
        saved(folder, f"t.{side}", "".join(f"{text}\n" for text in texts))
    return list(find_faults(locate(folder / "t", (language, "en")), **options))


def spans(found):
    return [
        tuple(map(int, s)) for f in found for s in re.findall(r"lines (\d+)-(\d+) look shifted", f.message)
    ]


@pytest.mark.parametrize("language", ["de", "ru"])
def test_swapped_sides_are_found_whole_or_in_part(tmp_path, language):
    sources, targets = corpus(language)
    assert faults(tmp_path, language, sources, targets) == []
    (fault,) = faults(tmp_path, language, targets, sources)
    assert "its sides look swapped:" in fault.message
    (fault,) = faults(tmp_path, language, sources[:200] + targets[200:], targets[:200] + sources[200:])
    assert "swapped in about lines 201-300" in fault.message


def test_a_few_odd_lines_are_minor_and_many_are_not(tmp_path):
    sources, targets = corpus("ru")
    sources[4], targets[6], sources[8], targets[8] = "eto moy dom", "the cafÃ© is near", "COVID", "COVID"
    script, mojibake = faults(tmp_path, "ru", sources, targets)
    assert script.minor and re.search(r"t\.ru: .* usual Cyrillic in line 5\.", script.message)
    assert mojibake.minor and re.search(r"t\.en: .*'cafÃ©', in line 7\.", mojibake.message)
    sources, targets = corpus("de")
    (fault,) = faults(tmp_path, "de", [text.encode().decode("cp1252") for text in sources], targets)
    assert not fault.minor and "mojibake" in fault.message


def test_a_whole_side_in_an_unusual_script_is_found(tmp_path):
    (fault,) = faults(tmp_path, "ru", *corpus("de"))
    assert "the ru text is in Latin script" in fault.message


def test_blank_held_out_lines_are_named(tmp_path):
    sources, targets = corpus("de", 30)
    targets[2] = ""
    assert faults(tmp_path, "de", sources, targets) == []
    assert "empty in line 3" in faults(tmp_path, "de", sources, targets, held_out=True)[0].message


@pytest.mark.parametrize("offset", [1, -1, 3, -8])
def test_a_shifted_stretch_is_found_with_its_offset(offset):
    sources, targets = corpus("de")
    targets[100:160] = targets[100 - offset : 160 - offset]
    (stretch,) = shifted_stretches(list(zip(sources, targets, strict=True)))
    assert stretch == pytest.approx((100 - offset, 159 - offset, offset), abs=2 + abs(offset))
    assert stretch.offset == offset


def test_sides_in_different_orders_are_found(tmp_path):
    sources, targets = corpus("de")
    (fault,) = faults(tmp_path, "de", sources, sorted(targets))
    assert "unrelated" in fault.message


def test_check_warns_and_lists_what_it_drops(tmp_path):
    sources, targets = corpus("de")
    saved(
        tmp_path, "t.tmx", WRITERS["tmx"](zip(["", *sources[1:]], targets[:99] + targets[100:], strict=False))
    )
    saved(tmp_path, "study.yaml", "source: az\ntarget: en\ndata: {train: t.tmx}\nmodel: tiny")
    done = toy.forebear("check", "study.yaml", "--dropped", "dropped.jsonl", cwd=tmp_path)
    assert re.search(r"Warning: .*t\.tmx: about lines 10\d-300 look shifted", done.stdout), done.stderr
    assert "opus-mt-az-en" in done.stdout and "good to about ±" in done.stderr
    first = (tmp_path / "dropped.jsonl").read_text().splitlines()[0]
    assert first.startswith('{"corpus": "az", "file": "t.tmx", "line": 2, "reason": "untranslated"')


@toy.needs_shared
def test_the_known_shifts_of_a_real_corpus_are_found():
    found = spans(find_faults(locate(toy.SHARED / "data/mafand/tn-en/train", ("tn", "en"))))
    flagged = {line for first, last in found for line in range(first, last + 1)}
    known = {*range(60, 501), *range(610, 811)}
    assert len(flagged & known) > 0.9 * len(flagged | known)


@toy.needs_shared
@pytest.mark.parametrize("language", ["az", "be", "ca", "et", "fa", "gl", "id", "kk", "ug", "ur"])
def test_sound_real_corpora_get_no_warning(language):
    for split in ("train", "valid", "test"):
        source = locate(toy.SHARED / f"data/tatoeba/{language}-en" / split, (language, "en"))
        assert all(fault.minor for fault in find_faults(source, held_out=split != "train"))
