import json

import pytest
import toy

from forebear.scoring.bertscore import UnavailableError, default_model, sentence_f1
from forebear.scoring.metrics import Scorer, bleu_tokeniser
from forebear.scoring.significance import paired_bootstrap


@pytest.mark.parametrize(
    ("language", "reference", "tokeniser"),
    [
        ("en", "A cat.", "13a"),
        ("zh-Hant", "x", "zh"),
        ("zho_Hans", "x", "zh"),
        (None, "国家可以无偿实施。", "zh"),
        ("ja", "x", "char"),
        ("mine", "これは猫です", "char"),
        (None, "กำลังทำน้ำ", "char"),
        ("ko", "고양이가 있다", "13a"),
    ],
)
def test_the_tokeniser_suits_the_language(language, reference, tokeniser):
    assert bleu_tokeniser(language, [reference]) == tokeniser


def test_chinese_does_not_score_0():
    bleu = Scorer(["在合理期限内没有实施的，国家可以无偿实施。"], "zh")(
        ["在合理期间内未实行的，国家可以无偿实施。"]
    )["bleu"]
    assert bleu.value > 50
    assert "tok:zh" in bleu.signature


def test_the_bootstrap_tells_a_real_difference_from_none():
    references = [f"this is sentence number {n} of many" for n in range(50)]
    good = [line if n % 5 else "something else" for n, line in enumerate(references)]
    bad = [line if n % 5 == 1 else "something else" for n, line in enumerate(references)]
    nearly = ["something else", references[1][:-1], *good[2:5], references[5], "something else", *good[7:]]
    rows = paired_bootstrap([good, bad, good, nearly], Scorer(references, "en"))
    first, worse, same, close = (row["chrf"].p_value for row in rows)
    assert (first, same) == (None, 1.0)
    assert worse < 0.01 < 0.05 < close
    assert "bs:1000" in rows[0]["bleu"].signature


def test_the_default_bertscore_model_is_the_librarys():
    assert [default_model(code) for code in ("EN-GB", "eng_Latn", "zho", "az")] == [
        "roberta-large",
        "roberta-large",
        "bert-base-chinese",
        "bert-base-multilingual-cased",
    ]


@toy.needs_shared
@pytest.mark.parametrize(("language", "column"), [("", "f1_raw"), ("en", "f1_rescaled")])
def test_bertscore_gives_the_values_of_transformers_4(language, column):
    known, model = json.loads((toy.SHARED / "bertscore.json").read_text()), "FacebookAI/roberta-base"
    sides = ([pair[side] for pair in known["pairs"]] for side in ("hypothesis", "reference"))
    try:
        found = sentence_f1(*sides, model, language)
    except UnavailableError as error:
        pytest.skip(str(error))
    assert found == pytest.approx(known["models"][model][column], abs=1e-4)
