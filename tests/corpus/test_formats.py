"""What holds for every format."""

import gzip
import json
import subprocess
import sys
import unicodedata

import pytest
import toy
from corpus_files import WRITERS, read, read_all, saved
from hypothesis import given, settings
from hypothesis import strategies as st

from forebear.corpus.formats import every_text, locate
from forebear.spaces.errors import InputError

PAIRS = [
    ("Çox gözəl, sağ ol; ", 'He said "yes"'),
    ("NA", "null"),
    ("007", "1e5"),
    ("a\u2028b\x85c", "<b> & \\n"),
]
PAIRS = [(az.strip(), en) for az, en in PAIRS]
TEXTUAL = [name for name in WRITERS if not name.endswith(("xlsx", "parquet"))]
AWKWARD = st.sampled_from([*"\"',;\t\n\r \\<>&#\u2028\x85\u0301", "NA", '""', "007"])
LETTERS = st.characters(categories=("L", "M", "N", "P", "S"))
# A letter at each end keeps the text from being blank, a formula or a language's name.
TEXTS = st.lists(AWKWARD | LETTERS, max_size=8).map(lambda parts: f"ж{''.join(parts)}ж")


def as_one_line(text):
    return unicodedata.normalize("NFC", " ".join(filter(None, map(str.strip, text.split("\n")))))


@pytest.mark.parametrize("ending", WRITERS)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(pairs=st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=5))
def test_any_pairs_come_back_as_they_were_written(tmp_path_factory, ending, pairs):
    if ending == "xlsx":
        # openpyxl writes a CR bare, and XML turns that into an LF.
        pairs = [tuple(text.replace("\r", "") for text in pair) for pair in pairs]
    if ending == "tsv":
        # A cell with both looks like two rows with a stray quote each.
        pairs = [
            tuple(text.replace("\t", "") if "\n" in "".join(pair) else text for text in pair)
            for pair in pairs
        ]
    path = saved(tmp_path_factory.getbasetemp(), f"any.{ending}", WRITERS[ending](pairs))
    assert read(path) == [tuple(map(as_one_line, pair)) for pair in pairs]


@pytest.mark.parametrize("ending", WRITERS)
@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(at=st.floats(0, 1), length=st.integers(0, 9), junk=st.binary(max_size=3))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, ending, at, length, junk):
    path = saved(tmp_path_factory.getbasetemp(), f"damaged.{ending}", WRITERS[ending](PAIRS))
    content = path.read_bytes()
    cut = int(at * len(content))
    path.write_bytes(content[:cut] + junk + content[cut + length :])
    try:
        assert all(text.encode() is not None and "\n" not in text for pair in read(path) for text in pair)
    except InputError as error:
        assert path.name in str(error)


@pytest.mark.parametrize("ending", WRITERS)
def test_compression_and_direction_change_nothing_else(tmp_path, ending):
    content = saved(tmp_path, f"t.{ending}", WRITERS[ending](PAIRS)).read_bytes()
    path = saved(tmp_path, f"T.{ending.upper()}.gz", gzip.compress(content))
    assert read(path, ("eng_Latn", "Azerbaijani")) == [pair[::-1] for pair in PAIRS]
    assert [text for _, (text,), _ in locate(path, ("en",)).rows()] == [en for _, en in PAIRS]
    assert set(every_text(path)) == {text for pair in PAIRS for text in pair}
    with pytest.raises(InputError, match=r"no .*kk and ru"):
        read(path, ("kk", "ru"))


@pytest.mark.parametrize("ending", TEXTUAL)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_or_a_mac_is_the_same(tmp_path, ending, encoding):
    text = unicodedata.normalize("NFD", WRITERS[ending](PAIRS)).replace("\r\n", "\n").replace("\n", "\r\n")
    assert read(saved(tmp_path, f"t.{ending}", text.encode(encoding))) == PAIRS


@pytest.mark.parametrize("ending", TEXTUAL)
def test_undecodable_bytes_are_an_error_with_their_line(tmp_path, ending):
    content = WRITERS[ending](PAIRS).encode().replace(b"007", b"caf\xe9")
    line = content[: content.index(b"caf")].count(b"\n") + 1
    with pytest.raises(InputError, match=rf"t\.{ending}, line {line}: .*UTF-8"):
        read(saved(tmp_path, f"t.{ending}", content))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("trian.csv", "Did you mean `train.csv`?"),
        ("dat/train.csv", "Did you mean `data`?"),
        ("data", "is a folder"),
        ("old.xls", r"ending is none of .* \.xlsx"),
        ("mosse", "Did you mean `moses`?"),
        ("moses", "There is moses.de, moses.en"),
    ],
)
def test_a_path_that_is_no_corpus_says_what_is_there(tmp_path, name, message):
    (tmp_path / "data").mkdir()
    for each in ("train.csv", "old.xls", "moses.de", "moses.en"):
        (tmp_path / each).touch()
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("ending", ["", ".txt"])
def test_one_side_of_a_moses_pair_names_the_pair(tmp_path, ending):
    saved(tmp_path, f"t.az{ending}", "bir\tiki\n")
    assert read(saved(tmp_path, f"t.en{ending}", "one\ttwo\n")) == [("bir\tiki", "one\ttwo")]


def test_moses_files_need_no_library_for_formats_or_languages(tmp_path):
    toy.write_study(tmp_path)
    script = (
        "import pathlib, sys\n"
        "from forebear.spaces.loading import load_study\n"
        "from forebear.stages.corpora import store_corpora\n"
        "from forebear.stages.store import Store\n"
        "store_corpora(load_study('study.yaml').file, Store(pathlib.Path('store')), print, lambda _: None)\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split())
    assert "forebear.corpus.formats" in loaded
    assert not loaded & {"langcodes", "language_data", "lxml", "openpyxl", "pyarrow", "polib", "ftfy"}


def test_the_command_prints_a_pair_a_line_under_any_locale(tmp_path):
    saved(tmp_path, "t.csv", WRITERS["csv"]([*PAIRS, ("az", "en")]))
    arguments = ["corpus", tmp_path / "t.csv", "--source", "en", "--target", "az"]
    done = toy.forebear(*arguments, env={"LC_ALL": "C"})
    assert list(map(json.loads, done.stdout.splitlines())) == [{"source": s, "target": t} for t, s in PAIRS]
    assert done.stderr == "Read 4 pairs; skipped 1 repeated header.\n"
    done = toy.forebear(*arguments, "--columns", "en", "azeri")
    assert (done.returncode, done.stdout) == (2, "")
    assert "t.csv, line 1: found no en and azeri among 'az', 'en'" in done.stderr


SAMPLES = [
    ("americasnlp.hch-es", "hch", 994, 0, "Era una selva tropical."),
    ("dgt-22019D0556.utf16.tmx", "da", 18, 1, "Decision No 63/2018 of the Joint Committee"),
    ("focus-ios.en-az.xliff", "az", 135, 123, "This lets you take and upload photos."),
    ("focus-ios.en-kk.xliff", "kk", 258, 0, "Erase browsing session"),
    ("mafand.en-amh.jsonl.xz", "am", 300, 0, "Photo used with permission."),
    ("mafand.en-xho.tsv", "xh", 486, 0, "That's our position,\" Mangwana said."),
    ("mafand.en-yor.jsonl", "yo", 300, 0, "--- President Buhari"),
    ("manythings.en-tr.txt", "tr", 1000, 0, 'Say "aah."'),
    ("nusax.12-languages.csv", "bbc", 100, 0, "If you have further questions"),
    ("omegat.en-be.tmx", "be", 300, 0, "OmegaT main window"),
    ("opus-mdn.en-es.tmx", "es", 400, 0, "This article looks at the anatomy"),
    ("tico19-terms.en-az.csv", "az", 328, 0, "contagious"),
    ("tico19-terms.en-kk.csv", "kk", 306, 0, "1918 flu"),
    ("tico19.en-ru.tmx.gz", "ru", 200, 0, "and along with a fever"),
    ("tico19.en-ur.tmx", "ur", 200, 0, "and along with a fever"),
    ("trados-tracked-changes.en-ja.sdlxliff", "ja", 5, 0, "Paragraph #4 with tags."),
]


@toy.needs_shared
@pytest.mark.parametrize(("name", "language", "count", "skipped", "start"), SAMPLES)
def test_real_files_are_read_alone_and_as_a_study_s_data(tmp_path, name, language, count, skipped, start):
    path, source = toy.SHARED / "data/formats" / name, "es" if language == "hch" else "en"
    pairs = read_all(path, (source, language))
    assert (len(pairs), sum(bool(pair.skipped) for pair in pairs)) == (count + skipped, skipped)
    assert any(pair.source.startswith(start) for pair in pairs if not pair.skipped)
    held = str(saved(tmp_path, "held.tsv", "held source\theld target\n"))
    data = {"train": str(path), "valid": held, "test": held}
    cleaning = toy.prepared(tmp_path, source=source, target=language, data=data, parents=None, recipe=None)[
        2
    ].cleaning
    (cleaned,) = cleaning.values()
    assert cleaned.texts[0].lines + sum(cleaned.dropped.values()) == count + skipped
    assert cleaned.texts[0].lines > 0.75 * count
