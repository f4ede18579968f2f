import json

import pytest
import toy
from corpus_files import WRITERS, read, saved, workbook

from forebear.cli.starter import write_starter
from forebear.spaces.errors import InputError
from forebear.spaces.loading import load_study
from forebear.stages.corpora import Located


def pairs(first, second, size=120):
    return [(f"{first} {number}", f"{second} {number}") for number in range(size)]


def tabbed(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def initialised(folder, source=None, target=None):
    write_starter([folder], source, target, folder / "study.yaml")
    file = load_study(folder / "study.yaml").file
    return file, Located.of(file)


def first(sources):
    return [next(source.pairs())[:2] for source in sources]


def test_a_folder_of_mixed_corpora_becomes_a_study_that_reads_each_the_right_way_round(tmp_path, capsys):
    (tmp_path / "#my: data/dev").mkdir(parents=True)
    folder = tmp_path / "#my: data"
    saved(folder, "memory.tmx", WRITERS["tmx"](pairs("az", "en")))
    saved(folder, "dev/strings.po", WRITERS["po"](pairs("az dev", "en dev", 9)))
    saved(
        folder, "book.xlsx", workbook(Test=[("az", "en"), ("az t", "en t")], More=[("en", "az"), ("e", "a")])
    )
    saved(folder, "anki.en-tr.txt", tabbed(pairs("en", "tr", 300)))
    saved(folder, "en-kk.csv", "target,source\n" + tabbed(pairs("kk", "en", 200)).replace("\t", ","))
    saved(folder, "few.en-de.tsv", tabbed(pairs("en", "de", 5)))
    for language in ("no", "en"):
        saved(folder, f"train.{language}", tabbed([(language,)] * 400))
    saved(folder, "news.az.txt", "az mono\n")
    saved(
        folder,
        "terms.tsv",
        tabbed([("en", "pos", "uz"), *((en, "noun", uz) for en, uz in pairs("en", "uz", 200))]),
    )
    saved(folder, "README.txt", "About\tthis")
    saved(folder, "broken.jsonl", "{")
    file, located = initialised(tmp_path)
    assert (file.source, file.target, file.recipe, file.search.time) == ("az", "en", None, 3600)
    assert first(located.train) == [("a", "e"), ("az 0", "en 0")]
    assert first(located.valid) + first(located.tests["test"]) == [("az dev 0", "en dev 0"), ("az t", "en t")]
    assert {name: first(train) for name, (train, _) in located.parents.items()} == {
        "tr": [("tr 0", "en 0")],
        "kk": [("kk 0", "en 0")],
        "uz": [("uz 0", "en 0")],
        "no": [("no", "en")],
    }
    assert file.monolingual == {"az": (folder / "news.az.txt",)}
    notes = capsys.readouterr().err
    assert "broken.jsonl, line 1" in notes and "few.en-de.tsv" in notes


def test_files_with_no_labels_take_the_languages_given_unless_their_name_has_another(tmp_path):
    saved(tmp_path, "all.tsv", tabbed(pairs("az", "en")))
    saved(tmp_path, "Turkish.tsv", tabbed(pairs("tr", "en")))
    with pytest.raises(InputError, match="no parallel corpus"):
        initialised(tmp_path)
    file, _ = initialised(tmp_path, "az", "en")
    assert (read(file.data.train[0])[0], len(file.data.train), list(file.parents)) == (
        ("az 0", "en 0"),
        1,
        ["tr"],
    )


def test_parents_share_the_source_when_translating_into_the_small_language(tmp_path):
    toy.write_corpus(tmp_path / "az/train", "az", 100, 0)
    toy.write_corpus(tmp_path / "tr/train", "tr", 200, 0)
    file, _ = initialised(tmp_path, "en", "az")
    assert file.languages_of("tr") == ("en", "tr")
    with pytest.raises(InputError, match="exists already"):
        initialised(tmp_path)


def test_two_hundred_pairs_go_from_a_spreadsheet_to_a_model(tmp_path):
    toy.write_corpus(tmp_path / ".raw/all", "az", 200, 0)
    saved(tmp_path, "pairs.xlsx", WRITERS["xlsx"](read(tmp_path / ".raw/all")))
    shown = toy.forebear("init", cwd=tmp_path).stdout
    assert all(part in shown for part in ("opus-mt-az-en", "opus-mt-mul-en", "non-commercial", "Tatoeba"))
    settings = ["recipe={method: scratch}", "child_training.max_steps=1", "tracking=none", "decoding.beam=1"]
    done = toy.forebear(
        "train", "study.yaml", "--out", "out", *(f"--set={s}" for s in settings), cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    cleaning = json.loads((tmp_path / "out/result.json").read_text())["cleaning"]
    assert cleaning == {"az": {"kept": 160, "dropped": {"held out": 40}}}
