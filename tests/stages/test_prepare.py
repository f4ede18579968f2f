import json

import pytest
import toy
from corpus_files import read, saved, tmx, workbook

from forebear.corpus.cleaning import fingerprint
from forebear.spaces.errors import InputError
from forebear.spaces.loading import load_study
from forebear.stages.corpora import store_corpora
from forebear.stages.plans import Plan
from forebear.stages.store import Store


def append(path, line):
    path.write_text(f"{path.read_text()}{line}\n")


def test_held_out_sentences_stay_out_of_all_training_text(tmp_path):
    toy.write_study(tmp_path)
    leaked = (tmp_path / "kid/test.en").read_text().splitlines()[0]
    for language in ("kid", "aunt"):
        append(tmp_path / language / f"train.{language}", "some other words here")
        append(tmp_path / language / "train.en", f"{leaked.upper()}!")
    _, store, data = toy.prepared(tmp_path, monolingual={"en": "aunt/train.en"})
    for name in ("kid", "aunt", "en text"):
        cleaned = data.cleaning[name]
        assert fingerprint(leaked) not in map(fingerprint, store.lines(cleaned.texts[-1]))
        assert cleaned.dropped["held out"] >= 1
    (entry,) = map(json.loads, data.cleaning["kid"].dropped_file.read_text().splitlines())
    assert (entry["file"], entry["line"], entry["reason"]) == ("train.kid", 61, "held out")


def test_validation_lines_are_never_dropped(tmp_path):
    toy.write_study(tmp_path)
    append(tmp_path / "kid/valid.kid", "word " * 1000)
    append(tmp_path / "kid/valid.en", "")
    assert toy.prepared(tmp_path)[2].task.child.valid.source.lines == 31


def test_two_hundred_pairs_are_enough_with_no_held_out_sets(tmp_path):
    toy.write_study(tmp_path)
    toy.write_corpus(tmp_path / "all", "kid", 200, "all")
    _, store, data = toy.prepared(tmp_path, data={"train": "all"})
    sets = [
        set(store.lines(pairs.source))
        for pairs in (data.task.child.train, data.task.child.valid, data.tests["test"])
    ]
    assert list(map(len, sets)) == [160, 20, 20]
    assert len(set.union(*sets)) == 200


def test_children_with_the_same_exclusions_and_vocabulary_share_a_parent(tmp_path):
    toy.write_study(tmp_path)
    toy.write_corpus(tmp_path / "other" / "valid", "kid", 20, "aunt train")

    def parent(**changes):
        task = toy.prepared(tmp_path, **changes)[2].task
        return Plan.of(task, {"lineage": ["aunt"]}).model.start.models[0]

    other = {"train": "kid/train", "valid": "other/valid", "test": "kid/test"}
    exclude = ["kid/valid", "other/valid"]
    assert parent() != parent(data=other)
    assert parent(exclude=exclude) == parent(data=other, exclude=exclude, shared_vocabulary="out")


def test_a_corpus_with_nothing_left_says_why(tmp_path):
    with pytest.raises(InputError, match=r"data\.train: nothing is left to train on \(30 held out\)"):
        toy.prepared(tmp_path, data={"train": "kid/valid", "valid": "kid/valid", "test": "kid/test"})


def test_the_same_pairs_are_the_same_stages_in_any_format(tmp_path):
    before = toy.prepared(tmp_path)[2].task.child
    pairs = read(tmp_path / "kid/train", ("kid", "en"))
    saved(
        tmp_path,
        "kid.xlsx",
        workbook(Notes=[("a", "b")], Pairs=[("Theirs", "Ours"), *(p[::-1] for p in pairs)]),
    )

    def child(*columns):
        train = {"path": "kid.xlsx", "sheet": "Pairs", "columns": columns}
        return toy.prepared(tmp_path, data={"train": train, "valid": "kid/valid", "test": "kid/test"})[
            2
        ].task.child

    assert child("Ours", "Theirs") == before
    assert child("Theirs", "Ours").train == before.train.reversed()


def test_monolingual_and_excluded_text_is_read_out_of_tables(tmp_path):
    toy.write_study(tmp_path)
    leaked = (tmp_path / "aunt/train.en").read_text().splitlines()[0]
    saved(tmp_path, "other.tmx", tmx([{"en": leaked, "kk": "басқа"}]))
    saved(tmp_path, "text.csv", f"id,English\n1,{leaked}\n2,some new words\n")
    _, store, data = toy.prepared(tmp_path, exclude="other.tmx", monolingual={"en": "text.csv"})
    assert list(store.lines(data.task.monolingual["en"])) == ["some new words"]
    assert leaked not in store.lines(data.task.parents["aunt"].train.target)


def test_units_skipped_in_a_held_out_set_are_told_of(tmp_path):
    saved(tmp_path, "test.tmx", tmx([{"kid": "a", "en": "b"}, {"en": "c"}]))
    data, notes = {"train": "kid/train", "valid": "kid/valid", "test": "test.tmx"}, []
    file = load_study(toy.write_study(tmp_path, data=data)).file
    store_corpora(file, Store(tmp_path / "store"), notes.append, lambda event: None)
    assert notes == ["data.test is read without 1 untranslated: test.tmx line 3."]
