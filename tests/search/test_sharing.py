"""Studies that change between runs, or share a store."""

import shutil

import lab
import pytest
import toy

from forebear.search import InputError, Observer, clean, load_study, train
from forebear.tracking.database import database_uri, open_client


def trained_by(study, out, **options):
    labels = []

    class Watcher(Observer):
        def stage(self, event):
            if (event.kind, event.state) == ("training", "finished"):
                labels.append(event.label)

    train(study, out, observer=Watcher(), **options)
    return labels


def test_a_changed_corpus_retrains_only_what_rests_on_it_and_sets_old_scores_aside(tmp_path):
    out, parents = tmp_path / "out", {"aunt": {"train": "aunt/train", "valid": "aunt/valid"}}
    assert len(trained_by(toy.write_study(tmp_path, parents=parents, tracking="mlflow"), out)) == 2
    study = toy.write_study(tmp_path, tracking="mlflow")
    assert trained_by(study, out) == []
    toy.write_corpus(tmp_path / "kid" / "train", "kid", 70, "more")
    assert trained_by(study, out) == ["aunt · tm"]
    client = open_client(database_uri(out))
    shown = client.search_runs([client.get_experiment_by_name("kid-en").experiment_id], "tags.kind = 'trial'")
    assert [run.data.tags["trial"] for run in shown] == ["1"]


def test_two_children_with_one_exclude_and_vocabulary_share_their_parent(tmp_path):
    toy.write_study(tmp_path)
    for split in ("train", "valid", "test"):
        toy.write_corpus(tmp_path / "niece" / split, "niece", 40, f"niece {split}")
    # Each child's test set has a sentence of the parent's, so cleaning alone would make two parents.
    lines = (tmp_path / "aunt/train.en").read_text().splitlines(keepends=True)
    for child, line in zip(("kid", "niece"), lines, strict=False):
        references = tmp_path / child / "test.en"
        references.write_text("".join([line, *references.read_text().splitlines(keepends=True)[1:]]))
    exclude = [f"{child}/{split}" for child in ("kid", "niece") for split in ("valid", "test")]
    store = tmp_path / "store"
    train(toy.write_study(tmp_path, exclude=exclude), tmp_path / "first", store=store)
    niece = {
        "source": "niece",
        "data": {split: f"niece/{split}" for split in ("train", "valid", "test")},
        "shared_vocabulary": "first",
    }
    study = toy.write_study(tmp_path, exclude=exclude, **niece)
    assert trained_by(study, tmp_path / "second", store=store) == ["aunt · tm"]
    assert "parent aunt" in trained_by(toy.write_study(tmp_path, **niece), tmp_path / "third", store=store)


def test_cleaning_keeps_what_any_study_rests_on_and_what_is_not_a_stage(tmp_path):
    study, store = toy.write_study(tmp_path), tmp_path / "store"
    far = load_study(study, ["recipe.lineage=[far]"])
    train(load_study(study, ["child_training.max_steps=3"]), tmp_path / "near", store=store)
    train(study, tmp_path / "near", store=store)
    train(far, tmp_path / "distant", store=store)
    (store / "notes.txt").write_text("mine")

    assert clean(store, dry_run=True).freed_bytes > 0 and len(lab.manifests(store)) == 5
    assert len(clean(store).studies) == 2 and len(lab.manifests(store)) == 4
    assert (
        trained_by(study, tmp_path / "near", store=store)
        == trained_by(far, tmp_path / "distant", store=store)
        == []
    )

    shutil.rmtree(tmp_path / "distant")
    clean(store, forget=[tmp_path / "distant"])
    assert sorted(each["label"] for each in lab.manifests(store).values()) == ["aunt · tm", "parent aunt"]
    assert (store / "notes.txt").exists()
    with pytest.raises(InputError, match="never used this store"):
        clean(store, forget=[tmp_path / "distant"])
    with pytest.raises(InputError, match="Name a store"):
        clean(tmp_path / "kid")


def test_cleaning_keeps_what_a_stopped_study_will_resume_from(tmp_path):
    class Stop(Observer):
        def stage(self, event):
            if event.label == "aunt · tm" and event.progress and event.progress.done == 6:
                raise KeyboardInterrupt

    study = load_study(toy.write_study(tmp_path), ["child_training.checkpoint_seconds=1e-6"])
    with pytest.raises(KeyboardInterrupt):
        train(study, tmp_path / "out", observer=Stop())
    clean(tmp_path / "out")
    assert list(tmp_path.glob("out/store/checkpoints/*"))
    assert trained_by(study, tmp_path / "out") == ["aunt · tm"]
