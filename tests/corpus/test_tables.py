import datetime
import io
import zipfile

import openpyxl
import pytest
from corpus_files import delimited, parquet, read, read_all, saved, workbook
from hypothesis import given, settings
from hypothesis import strategies as st

from forebear.spaces.errors import InputError

PAIRS = [("Salam", "Hello"), ("Sağ ol", "Thanks")]
BODY = "Salam,Hello\nSağ ol,Thanks\n"


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        f"My glossary\n\n{BODY}",
        f"My glossary,\nExported:,today\n,\n AZERBAIJANI , English \n\n{BODY},\n",
        "sep=;\naz;en\nSalam;Hello\nSağ ol;Thanks",
        "Salam;Hello\nSağ ol;Thanks",
        "az\ten\nSalam\tHello\nSağ ol\tThanks",
        'id, en, notes, az\n1, "Hello", , Salam\n2, Thanks, "a, b", "Sağ ol" \n',
        f"Source,Target\n{BODY}",
        "English,Translation\nHello,Salam\nThanks,Sağ ol\n",
        "az,en,notes\nSalam,Hello,x,\nSağ ol,Thanks,,\n",
        f"az,en\n{BODY}az,en\n",
        f"Azerbaijani,English\naz,en\n{BODY}",
        "src_lang,tgt_lang,src,tgt\nen,az,Hello,Salam\nen,kk,Yes,Иә\naz,en,Sağ ol,Thanks\n",
    ],
)
def test_a_table_as_people_lay_it_out(tmp_path, text):
    assert read(saved(tmp_path, "t.csv", text)) == PAIRS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("az,en\nSalam, dünya,Hello\n", "line 2: 3 cells in a table of 2"),
        ("az,en,notes\nbir,one,\nSalam, dünya,Hello,\n", "line 3: 4 cells"),
        ('az,en\nbir,one\n"Salam,Hello\niki,two\n', "line 3: a quote is not closed"),
        ('az,en\n"Salam,Hello\niki,"two"\n', "line 2: a quote is not closed"),
        ("az,en-GB,en-US\na,b,c\n", "'en-GB', 'en-US' could each be the en side"),
        ("tr,en\nbir,one\n", "no header names az and en; this row has 'tr', 'en'"),
        ("German,French\neins,un\n", "no header names az and en"),
        ("en,de,source\none,eins,Bible\n", "no header names az and en"),
        ("Languages:,English,Azerbaijani\nid,az,en\n1,bir,one\n", "line 2: a second header"),
        pytest.param(f"az,en\n{BODY * 20}en,az\none,bir\n", "line 42: a second header", id="joined"),
        ("1,Salam,Hello\n", "`columns`"),
        ("a;b,c\nd;e,f\n", "could be its separator"),
        pytest.param("az,en" + ",x" * 2000, "more than 1,024 columns", id="wide"),
        ("Salam\nSağ ol\n", "only one column"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, "t.csv", text))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1\tHello\tSalam\n2\tThanks\tSağ ol\n", [3, 2]),
        ("en\taz\nHello\tSalam\nThanks\tSağ ol\n", [2, 1]),
        ("Title\nTheirs\tOurs \nHello\tSalam\nThanks\tSağ ol\n", ["ours", "Theirs"]),
    ],
)
def test_columns_are_named_or_numbered(tmp_path, text, columns):
    assert read(saved(tmp_path, "t.tsv", text), columns=columns) == PAIRS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "id,en,Indonesian\n7,one,satu\n"),
        ("t.csv", "en,id\none,satu\n"),
        ("t.jsonl", '{"id": "doc-7", "en": "one", "ind": "satu"}'),
    ],
)
def test_row_numbers_are_not_indonesian(tmp_path, name, text):
    assert read(saved(tmp_path, name, text), ("id", "en")) == [("satu", "one")]


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ('"Bir\tone\niki\ttwo\nüç"\tthree\n', [('"Bir', "one"), ("iki", "two"), ('üç"', "three")]),
        ('bir\t"One\niki"\ttwo\n', [("bir", '"One'), ('iki"', "two")]),
        ('"Bir"\t"One"\niki\ttwo\n', [('"Bir"', '"One"'), ("iki", "two")]),
        ('"Bir"\t"One"\n"iki"\t"two"\n', [("Bir", "One"), ("iki", "two")]),
        ('"Bir, iki"\tOne two\nüç\tthree\n', [("Bir, iki", "One two"), ("üç", "three")]),
        ('bir\t"One\nmore"\niki\t"a ""b"""\n', [("bir", "One more"), ("iki", 'a "b"')]),
        ('a\t"""b"""\n"c\td\ne\t"""f"""\n', [("a", '"b"'), ('"c', "d"), ("e", '"f"')]),
        ("a\rb\tc\u2028d\x85e\n", [("a\rb", "c\u2028d\x85e")]),
    ],
)
def test_a_tsv_s_quotes_are_told_from_its_text_s(tmp_path, text, pairs):
    assert read(saved(tmp_path, "t.tsv", text)) == pairs


CELLS = st.text('"ж, ', min_size=1, max_size=4).filter(lambda text: "ж" in text)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6))
def test_no_quotes_make_a_tsv_lose_a_row_or_a_letter(tmp_path_factory, rows):
    path = saved(tmp_path_factory.getbasetemp(), "quotes.tsv", "".join(f"{a}\t{b}\n" for a, b in rows))
    letters = [[[text.count("ж") for text in row] for row in table] for table in (read(path), rows)]
    assert letters[0] == letters[1]


def test_lines_are_those_of_the_file(tmp_path):
    path = saved(tmp_path, "t.csv", delimited([("az", "en"), ("a\nb", "c"), (), ("d", "e")]))
    assert [pair.line for pair in read_all(path)] == [2, 5]


def test_the_sheet_with_the_languages_is_found_and_two_are_not_guessed_between(tmp_path):
    table = [(), (None, "Glossary"), (None, "English", "az"), *((None, en, az, "note") for az, en in PAIRS)]
    assert read(saved(tmp_path, "t.xlsx", workbook(About=[("Made", "today")], Words=table))) == PAIRS
    path = saved(tmp_path, "t.xlsx", workbook(Train=table, Test=table[:4]))
    assert read(path, sheet="Test") == PAIRS[:1]
    with pytest.raises(InputError, match="'Train', 'Test' could each be"):
        read(path)
    with pytest.raises(InputError, match="Did you mean `Test`"):
        read(path, sheet="tests")


def test_cells_are_read_as_shown_unless_the_spreadsheet_spoilt_them(tmp_path):
    rows = [("az", "en"), (7, 0.25), (2020, True), ("a_x000D_\nb", 1.5), (datetime.date(2020, 1, 2), "1/2")]
    book = openpyxl.load_workbook(io.BytesIO(workbook(Words=[*rows, ("- hə", "#NAME?")])))
    book.active["A2"].number_format, book.active["B2"].number_format = "000", "0%"
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == [("007", "25%"), ("2020", "TRUE"), ("a b", "1.5")]
    assert [pair.line for pair in read_all(tmp_path / "t.xlsx") if pair.skipped] == [5, 6]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'<dimension ref="A1:B3"', b'<dimension ref="A1:A1"', None),
        (b'<dimension ref="A1:B3"', b'<dimension ref="A1:XFD1048576"', None),
        pytest.param(b"<sheetData>", b"<sheetData>" + b" " * (40 << 20), "500 times", id="bomb"),
    ],
)
def test_what_a_workbook_claims_of_its_size_does_not_matter(tmp_path, old, new, message):
    original = zipfile.ZipFile(io.BytesIO(workbook(Words=[("az", "en"), *PAIRS])))
    assert old in original.read("xl/worksheets/sheet1.xml")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as changed:
        for name in original.namelist():
            changed.writestr(name, original.read(name).replace(old, new))
    if message:
        with pytest.raises(InputError, match=message):
            read(tmp_path / "t.xlsx")
    else:
        assert read(tmp_path / "t.xlsx") == PAIRS


def test_json_keeps_numbers_as_written_and_counts_what_is_missing(tmp_path):
    lines = [
        '{"en": 1.50, "az": null, "tags": []}',
        "",
        '{"en": "a", "source": "web"}',
        '{"az": NaN, "en": "b"}',
    ]
    pairs = read_all(saved(tmp_path, "t.json", "\n".join(lines)))
    assert [(p.source, p.target, p.line, p.skipped) for p in pairs] == [
        ("", "1.50", 1, ""),
        ("", "a", 3, "untranslated"),
        ("", "b", 4, ""),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"az": "a", "en": ["b", "c"]}', "a list stands where a text should"),
        ('{"az": "\\ud83d", "en": "b"}', "surrogate"),
        ('{"az": "a", "en": "b",}', "not valid JSON"),
        ('{"az": "a", "en": "b", "en": "c"}', "the key 'en' twice"),
        ('"a"', "should be an object"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_record_is_named_by_its_line(tmp_path, line, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(saved(tmp_path, "t.jsonl", f'{{"az": "a", "en": "b"}}\n{line}\n'))


def test_parquet_s_other_columns_are_ignored(tmp_path):
    records = [{"az": az.encode(), "en": en, "audio": {"bytes": b"\xff"}, "n": [1]} for az, en in PAIRS]
    assert read(saved(tmp_path, "t.parquet", parquet(records))) == PAIRS
