import bz2
import codecs
import gzip
import lzma
import random
import unicodedata

import pytest

from forebear.corpus.lines import read_lines
from forebear.corpus.moses import find_sides, read_pairs
from forebear.spaces.errors import InputError

LINES = ["çok güzel", "a\x85b\u2028c\rd\x0ce\tf", "", "007"]
CLEAN = "".join(f"{line}\n" for line in LINES)


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        ("", CLEAN.encode()),
        ("", CLEAN[:-1].encode()),
        ("", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("", CLEAN.replace("\n", "\r\n").encode("utf-16")),
        ("", codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be")),
        ("", f"{CLEAN}\n \n".encode()),
        ("", unicodedata.normalize("NFD", CLEAN).encode()),
        (".gz", gzip.compress(CLEAN.encode())),
        (".bz2", bz2.compress(CLEAN.encode())),
        (".xz", lzma.compress(CLEAN.encode())),
    ],
)
def test_only_lf_ends_a_line_however_the_file_was_saved(tmp_path, ending, content):
    (tmp_path / f"train.tr{ending}").write_bytes(content)
    (tmp_path / "train.en").write_text("1\n2\n3\n4\n")
    pairs = read_pairs(*find_sides(tmp_path / "train", "tr", "en"))
    assert [(pair.source, pair.target) for pair in pairs] == list(zip(LINES, "1234", strict=True))


def test_unequal_line_counts_name_both_files_and_counts(tmp_path):
    (tmp_path / "t.az").write_text("a\nb\nc\nd\n")
    (tmp_path / "t.en").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"t\.az has 4 lines, but .*t\.en has 2"):
        list(read_pairs(tmp_path / "t.az", tmp_path / "t.en"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t", b"fine\ncaf\xe9\n", "line 2: not UTF-8"),
        ("t", "text\n".encode("utf-16-le"), "UTF-16"),
        ("t.gz", gzip.compress(b"text\n" * 100)[:-12], "Can't read"),
        ("t", "fine\nb\ud800d\n".encode("utf-16", "surrogatepass"), "line 2: not UTF-16"),
        pytest.param("t", b"fine\n" + b"x" * (17 << 20), "line 2: longer than 16 MB", id="long"),
        pytest.param("t.gz", gzip.compress((b"x" * 100_000 + b"\n") * 400), "500 times", id="bomb"),
        ("t", b"one\rtwo\r", "CR alone"),
        ("t.gz", b"not compressed at all", "Can't read"),
        ("t.xz", b"not compressed at all", "Can't read"),
        ("t.zst", b"not compressed at all", "Can't read"),
    ],
)
def test_unreadable_files_say_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_lines(tmp_path / name))


def test_two_files_for_one_side_are_not_guessed_between(tmp_path):
    for name in ("t.az", "t.az.gz", "t.en"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="Both"):
        find_sides(tmp_path / "t", "az", "en")


def test_a_lost_line_is_located(tmp_path):
    draw = random.Random(0)
    lines = ["x" * draw.randint(5, 200) + "\n" for _ in range(200)]
    (tmp_path / "t.az").write_text("".join(lines))
    (tmp_path / "t.en").write_text("".join(lines[:120] + lines[121:]))
    with pytest.raises(InputError, match=r"part near line 12[0-3]\."):
        list(read_pairs(tmp_path / "t.az", tmp_path / "t.en"))


def test_sides_are_found_under_other_names_for_their_languages(tmp_path):
    for name in ("t.azj_Latn.gz", "t.English.txt", "t.de", "t.old.en"):
        (tmp_path / name).touch()
    assert [side.name for side in find_sides(tmp_path / "t", "az", "en")] == [
        "t.azj_Latn.gz",
        "t.English.txt",
    ]
