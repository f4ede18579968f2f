from pathlib import Path

import pytest

from forebear.corpus.cleaning import Cleaner, fingerprint, hold_out, usual_ratio
from forebear.corpus.moses import Pair
from forebear.corpus.transliteration import Transliteration
from forebear.spaces.data import Cleaning


def pairs(rows):
    return [Pair(source, target, Path("f"), line) for line, (source, target) in enumerate(rows)]


def test_each_drop_has_its_reason():
    cleaner = Cleaner(Cleaning(), {fingerprint("Where is Tom?")})
    rows = [
        ("a", "b"),
        ("a", "b"),
        ("a", ""),
        ("x" * 1501, "y" * 1400),
        ("x" * 90, "y"),
        ("a", "«where is TOM»"),
    ]
    reasons = [None, "repeat", "empty", "too long", "length ratio", "held out"]
    assert [cleaner.objection(*row) for row in rows] == reasons


def test_turkic_capitals_do_not_hide_a_held_out_sentence():
    assert fingerprint("İSTANBUL ILIKTI!") == fingerprint("istanbul ılıktı")


@pytest.mark.parametrize("step", [1, -1])
def test_chinese_is_not_taken_for_a_wild_ratio(step):
    rows = [
        (f"{n} " + "a long English sentence " * 12, f"{n}" + "很长的英语句" * 12)[::step] for n in range(9)
    ]
    cleaner = Cleaner(Cleaning(), set(), usual_ratio(pairs(rows)))
    assert not any(cleaner.objection(*row) for row in rows)
    assert Cleaner(Cleaning(), set()).objection(*rows[0]) == "length ratio"


def test_adding_rows_does_not_reshuffle_the_held_out_sets():
    rows = [(f"source {n}", f"target {n}") for n in range(1100)]
    before, after = (
        [{pair.source for pair in held} for held in hold_out(pairs(r))] for r in (rows[:1000], rows[::-1])
    )
    assert len(before[0]) == len(before[1]) == 100
    assert all(len(old & new) >= 90 for old, new in zip(before, after, strict=True))
    assert not (before[0] | after[0]) & (before[1] | after[1])


@pytest.mark.parametrize(
    ("transliteration", "line", "latin"),
    [
        (Transliteration("ug"), "ئۇ دادىسىدىن ئېگىز.", "u dadisidin egiz."),
        (Transliteration("be"), "Гэта так", "Heta tak"),
        (Transliteration("ru"), "Это город", "Eto gorod"),
        (Transliteration("my-parent"), "მადლობა", "madloba"),
        (Transliteration("fi"), "tuli tuuli tulli", "tuli tuuli tulli"),
        (Transliteration("fi", collapse_repeats=True), "tuli tuuli tulli 100", "tuli tuli tuli 100"),
    ],
)
def test_transliteration(transliteration, line, latin):
    assert transliteration(line) == latin
