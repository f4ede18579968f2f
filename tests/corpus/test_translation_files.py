"""TMX, XLIFF and PO."""

import pytest
from corpus_files import read, read_all, saved, tmx, xliff

from forebear.corpus import lines
from forebear.spaces.errors import InputError


def outcomes(path):
    return [pair.skipped or pair[:2] for pair in read_all(path)]


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        (
            '<bpt i="1">&lt;a title="<sub>tip</sub>"&gt;</bpt>Go<ept i="1">&lt;/a&gt;</ept> <hi>now</hi>',
            "Go now",
        ),
        ("one <ph>&lt;img/&gt;</ph> two<ph>&lt;br/&gt;</ph>three<!-- why -->.", "one two three."),
        ("\n    wrapped\n    text <![CDATA[& <more>]]>\n", "wrapped text & <more>"),
        ("the &lt;h1&gt; element", "the <h1> element"),
    ],
)
def test_inline_tags_do_not_leak(tmp_path, segment, text):
    assert read(saved(tmp_path, "t.tmx", tmx([{"az": "a", "en": segment}]))) == [("a", text)]


def test_omegat_s_numbered_tags_do_not_leak(tmp_path):
    units = [{"az": "a", "en": "&lt;f0>Go&lt;/f0> &lt;x1/> on&lt;br2/>&lt;name>"}]
    assert read(saved(tmp_path, "t.tmx", tmx(units, tool="OmegaT"))) == [("a", "Go on <name>")]


def test_a_memory_s_units_need_not_share_their_languages(tmp_path):
    units = [{"en-US": "one", "az": "bir"}, {"en": "two", "kk": "екі"}, {"AZ-AZ": "üç", "EN-GB": "three"}]
    text = tmx([*units, {"en": "four", "az": ""}, {"az": "beş", "en": "five", "xx": "5"}]).replace("xx", "en")
    expected = [
        ("bir", "one"),
        "untranslated",
        ("üç", "three"),
        "untranslated",
        ("beş", "five"),
        ("beş", "5"),
    ]
    assert outcomes(saved(tmp_path, "t.tmx", text)) == expected


@pytest.mark.parametrize(
    ("declared", "real"), [("ISO-8859-1", "latin-1"), ("UTF-16LE", "utf-8"), ("UTF-8", "utf-16")]
)
def test_a_declared_encoding_holds_unless_the_file_was_saved_again(tmp_path, declared, real):
    text = tmx([{"az": "çay", "en": "tea"}], f'<?xml version="1.0" encoding="{declared}"?>')
    assert read(saved(tmp_path, "t.tmx", text.encode(real))) == [("çay", "tea")]


def test_entities_are_never_fetched(tmp_path):
    secret = saved(tmp_path, "secret", "SECRET")
    definitions = saved(tmp_path, "tmx.dtd", '<!ENTITY x "SECRET">')
    for doctype in (f'[<!ENTITY x SYSTEM "{secret.as_uri()}">]', f'SYSTEM "{definitions.as_uri()}"'):
        path = saved(tmp_path, "t.tmx", tmx([{"az": "a", "en": "b &x;"}], f"<!DOCTYPE tmx {doctype}>"))
        with pytest.raises(InputError, match=r"line 2: .*'x' not defined"):
            read(path)


def test_entities_are_expanded_only_within_bounds(tmp_path):
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
    head = f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{entities}]>'
    assert read(saved(tmp_path, "t.tmx", tmx([{"az": "a", "en": "&e1;"}], head))) == [("a", "ha" * 10)]
    with pytest.raises(InputError, match="amplification"):
        read(saved(tmp_path, "t.tmx", tmx([{"az": "a", "en": "&e9;"}], head)))


def test_xliff_skips_and_counts_what_is_not_translated(tmp_path):
    units = [
        '><source>a <x id="1"/> <g id="2">b</g></source><target state="final">c<x ctype="lb"/>d</target>',
        "><source>a</source><alt-trans><target>offered</target></alt-trans>",
        '><source>a</source><target state="new">a</target>',
        'translate="no"><source>a</source><target>a</target>',
        '><source>a</source><target state="needs-review-translation">b</target>',
        '><source>a</source><target state-qualifier="fuzzy-match">b</target>',
        'mq:status="PreTranslated"><source>a</source><target>b</target>',
        '><source>a</source><target><mrk mq:tctype="del">x</mrk><mrk mq:tctype="ins">b</mrk></target>',
    ]
    path = saved(tmp_path, "t.xlf", xliff("".join(f"<trans-unit {unit}</trans-unit>" for unit in units)))
    assert outcomes(path) == [("c d", "a b"), *["untranslated"] * 3, *["fuzzy"] * 3, ("b", "a")]


def test_trados_segments_are_paired_by_number_without_their_deletions(tmp_path):
    def marked(*texts):
        return [f'<mrk mtype="seg" mid="{mid}">{text}</mrk>' for mid, text in enumerate(texts)]

    target = marked('<mrk mtype="x-sdl-deleted">Yox </mrk><mrk mtype="x-sdl-added">Bir</mrk>.', "İki.", "Üç.")
    states = '<sdl:seg id="0" conf="Translated"/><sdl:seg id="1" conf="Draft"/><sdl:seg id="2"/>'
    source = " ".join(marked("One.", "Two.", "Three."))
    unit = (
        f"<trans-unit><source>One. Two. Three.</source><seg-source>{source}</seg-source>"
        f"<target>{' '.join(target[::-1])}</target><sdl:seg-defs>{states}</sdl:seg-defs></trans-unit>"
    )
    assert outcomes(saved(tmp_path, "t.sdlxliff", xliff(unit))) == [("Bir.", "One."), "fuzzy", "untranslated"]


def test_xliff_2(tmp_path):
    text = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="az">
    <file id="f"><group id="g"><unit id="u"><originalData><data id="d">&lt;b></data></originalData>
    <segment><source><pc id="1">One</pc><ph id="2"/>.</source><target>Bir.</target></segment>
    <ignorable><source> </source></ignorable>
    <segment state="initial"><source>Two.</source><target>İki?</target></segment>
    <segment><source>Three.</source></segment></unit></group></file></xliff>"""
    assert outcomes(saved(tmp_path, "t.xlf", text)) == [("Bir.", "One."), "fuzzy", "untranslated"]


CATALOGUE = r"""msgid ""
msgstr ""
"Language: az_AZ\n"
"Plural-Forms: nplurals=3; plural=(n==0 ? 0 : n==1 ? 1 : 2);\n"

msgctxt "menu"
msgid "Open "
"\"it\""
msgstr "Aç"

#, c-format, fuzzy
msgid "Close"
msgstr "Aç"

msgid "Save"
msgstr ""

msgid "a file"
msgid_plural "files"
msgstr[0] "heç"
msgstr[1] "fayl"
msgstr[2] "fayllar"

#~ msgid "Old"
#~ msgstr "Köhnə"
"""


def test_a_catalogue_gives_its_finished_entries_and_their_plurals(tmp_path):
    plurals = [("fayl", "a file"), ("fayllar", "files")]
    expected = [("Aç", 'Open "it"'), "fuzzy", "untranslated", *plurals, "obsolete"]
    assert outcomes(saved(tmp_path, "t.po", CATALOGUE)) == expected
    assert outcomes(saved(tmp_path, "t.po", CATALOGUE.replace("az_AZ", ""))) == expected


def test_originals_that_are_not_english_must_be_said_to_be(tmp_path):
    path = saved(tmp_path, "t.po", CATALOGUE)
    with pytest.raises(InputError, match="found no az and ru among 'en', 'az_AZ'"):
        read(path, ("az", "ru"))
    assert read(path, ("az", "ru"), columns=["msgstr", "msgid"])[0] == ("Aç", 'Open "it"')


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"fayl"', '"fayl', "line 21: a quote is not closed"),
        ('msgid "Save"', 'msgud "Save"', "line 15: not valid PO"),
        pytest.param('"fayl"', '""' + '\n"a"' * 10_000, "line 21: .* 10,000 lines", id="endless"),
        ("az_AZ", "en", "translates en into en"),
    ],
)
def test_a_bad_catalogue_says_why(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, "t.po", CATALOGUE.replace(old, new)))


def test_a_file_too_large_to_parse_whole_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "LARGEST_DOCUMENT", 1 << 20)
    with pytest.raises(InputError, match="more than 1 MB"):
        read(saved(tmp_path, "t.po", CATALOGUE * 5000))
