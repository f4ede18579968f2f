import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from forebear.corpus.subwords import UNKNOWN, Subwords

SEEN = ["ni³ kʷa tʰa", "می\u200cخواهم بروم", "กำลังทำน้ำ", "ﬁne  two spaces", "ＡＢ ▁under"]
UNSEEN = ["ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", "𞤀𞤣𞤤𞤢𞤥 🙂", "<unk> </s> <0x0A>", "tab\there"]
SUBWORDS = Subwords.learn(SEEN * 5, 32_000)
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\ufdd0"))


@pytest.mark.parametrize("line", SEEN + UNSEEN)
def test_text_survives_a_round_trip(line):
    (ids,) = SUBWORDS.encode([line])
    assert SUBWORDS.decode(ids) == line
    assert UNKNOWN not in ids


@settings(derandomize=True, max_examples=300, deadline=None)
@given(TEXT)
def test_any_text_survives_a_round_trip(line):
    assert SUBWORDS.decode(SUBWORDS.encode([line])[0]) == line


def test_a_size_too_large_for_the_corpus_is_capped():
    assert 260 < len(SUBWORDS) < 1000


def test_a_size_too_small_for_the_alphabet_is_raised():
    lines = ["".join(chr(0x4E00 + (7 * line + at) % 2000) for at in range(20)) for line in range(1000)]
    assert len(Subwords.learn(lines, 500)) > 2260


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(TEXT.map("a{}".format), min_size=1, max_size=20), TEXT, st.integers(1, 2000))
def test_any_vocabulary_gives_back_its_own_text_and_any_other(lines, unseen, size):
    subwords = Subwords.learn(lines, size)
    assert [subwords.decode(ids) for ids in subwords.encode([*lines, unseen])] == [*lines, unseen]
