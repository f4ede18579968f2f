import shutil
import subprocess
import sys
import warnings
from dataclasses import replace

import ctranslate2
import pytest
import sentencepiece
import transformers

from forebear.model import Translator
from forebear.model.export import export
from forebear.spaces.errors import InputError


@pytest.fixture
def best(learnt):
    return learnt[0] / "out" / "best"


@pytest.fixture
def lines(learnt):
    return (learnt[0] / "kid" / "test.kid").read_text().splitlines()


def test_a_translation_does_not_depend_on_its_neighbours(best, lines):
    translator = Translator.load(best)
    alone = [translator.translate([line])[0] for line in lines]
    # So many that our own kernels take them.
    assert translator.translate(lines * 20) == alone * 20


def test_a_paragraph_is_split_and_rejoined_rather_than_cut(best, lines):
    translator = Translator.load(best)
    sentences = [f"{line}." for line in lines]
    short = Translator([replace(translator.models[0], longest_source=40)], translator.decoding)
    assert short.translate([" ".join(sentences)]) == [" ".join(translator.translate(sentences))]
    assert len(short.translate([" ".join(lines)])[0].split()) > 10


def test_an_ensemble_of_one_model_twice_is_that_model(best, lines):
    assert Translator.load(best, best).translate(lines) == Translator.load(best).translate(lines)


def test_a_damaged_model_says_so(best, tmp_path):
    copy = shutil.copytree(best, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes((best / "weights.safetensors").read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        Translator.load(copy)


def test_transformers_translates_an_export_as_we_do(best, lines, tmp_path):
    export(best, "transformers", tmp_path / "model")
    with warnings.catch_warnings(action="ignore"):
        tokeniser = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "model")
    lines = [*lines, f"{lines[0]} ᏣᎳ"]
    ids = model.generate(**tokeniser(lines, return_tensors="pt", padding=True))
    theirs = tokeniser.batch_decode(ids, skip_special_tokens=True)
    ours = Translator.load(best, beam=1).translate(lines)
    assert theirs[:-1] == ours[:-1]
    # On letters that it never saw the model may not stop, and we cut it off sooner.
    assert ours[-1] and theirs[-1].startswith(ours[-1])


def test_ctranslate2_translates_an_export_as_we_do(best, lines, tmp_path):
    export(best, "ctranslate2", tmp_path / "model")
    source, target = (
        sentencepiece.SentencePieceProcessor(f"{tmp_path}/model/{side}.spm") for side in ("source", "target")
    )
    results = ctranslate2.Translator(str(tmp_path / "model")).translate_batch(
        source.encode(lines, out_type=str), beam_size=1
    )
    assert target.decode([result.hypotheses[0] for result in results]) == Translator.load(
        best, beam=1
    ).translate(lines)


def test_export_overwrites_nothing(best, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="isn't an empty folder"):
        export(best, "ctranslate2", tmp_path)


def test_loading_a_model_never_unpickles(best):
    program = """
import sys
from forebear.model import Translator
sys.addaudithook(lambda event, _: event == "pickle.find_class" and print("unpickled"))
print(len(Translator.load(sys.argv[1]).translate(["a"])))
"""
    assert subprocess.check_output([sys.executable, "-c", program, best], text=True) == "1\n"
