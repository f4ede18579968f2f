import pytest

from forebear.corpus.languages import matching


@pytest.mark.parametrize(
    ("language", "labels"),
    [
        ("en", ["EN-GB", "eng", "eng_Latn", " English ", "ENGLISH", "English (UK)", "en_US.UTF-8"]),
        ("en", ["text_en", "sentence_eng_Latn", "Source (English)", "englishText", "English（en）"]),
        ("az", ["azj_Latn", "азербайджанский", "Azerbaijani translation", "az-Latn-AZ"]),
        ("de", ["ger", "deu", "Deutsch"]),
        ("da", ["DA-01"]),
        ("no", ["nb", "nob_Latn", "Norwegian"]),
        ("sr-Latn", ["sr@latin", "sr", "Serbian (Latin)"]),
        ("pt_BR", ["pt", "pt-br", "Portuguese (Brazil)"]),
        ("zh-Hant", ["zh-TW", "Chinese (Traditional)"]),
        ("aunt", ["Aunt", "aunt text"]),
    ],
)
def test_a_language_is_matched_as_people_write_it(language, labels):
    assert [label for label in labels if not matching([label], language)] == []


@pytest.mark.parametrize(
    ("language", "labels"),
    [
        ("en", ["English is hard", "English notes", "Englishman", "end", "", "text"]),
        ("pt-BR", ["pt-PT", "Portuguese (Portugal)"]),
        ("sr-Latn", ["sr-Cyrl"]),
        ("zh-Hans", ["zh-TW"]),
        ("lld", ["id"]),
    ],
)
def test_what_only_resembles_it_is_not(language, labels):
    assert matching(labels, language) == []


def test_the_exact_variety_wins():
    assert matching(["pt-BR", "pt", "en"], "pt") == [1]
    assert matching(["pt-BR", "pt", "en"], "pt_BR") == [0]
    assert matching(["pt-BR", "pt-PT"], "pt") == [0, 1]
