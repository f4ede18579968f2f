"""Data, stores and studies in S3, against a real server."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lab
import pytest
import toy

from forebear.search import InputError, Observer, clean, lease, load_study, train
from forebear.stages.blocks import learnt_vocabulary
from forebear.stages.bucket_store import BucketStore
from forebear.stages.kinds import Cleaned

pytestmark = pytest.mark.slow
TEXT = Cleaned(label="text", digest="d", lines=1, letters=1)
VOCABULARY = learnt_vocabulary("v", [TEXT], 300)


@pytest.fixture
def place(s3, tmp_path):
    return f"s3://bucket/{tmp_path.name} 100%"


def put(store, stage, content, name="file"):
    with store.draft() as draft:
        (draft / name).write_text(content)
        store.publish(stage, draft, {})


def test_of_many_writers_one_wins_and_the_others_leave_nothing(place):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: put(BucketStore(Path(place)), TEXT, content), "abcdefgh"))
    store = BucketStore(Path(place))
    won = (store.folder(TEXT) / "file").read_text()
    put(store, TEXT, "late")
    shutil.rmtree(store.root)
    assert (store.folder(TEXT) / "file").read_text() == won
    assert len(store.sizes()) == 2


@pytest.mark.parametrize("name", ["file", "manifest.json"])
def test_a_damaged_object_is_noticed_and_what_rests_on_it_is_rebuilt(place, name):
    store = BucketStore(Path(place))
    for stage in (TEXT, VOCABULARY):
        put(store, stage, "first")
    store.write(next(each for each in store.sizes(TEXT.key) if each.endswith(name)), b"frist")
    assert store.missing([TEXT, VOCABULARY]) == [TEXT]
    put(store, TEXT, "other")
    assert store.missing([VOCABULARY]) == [VOCABULARY]
    assert (store.folder(TEXT) / "file").read_text() == "other"


def test_a_damaged_cache_is_fetched_again_and_freed_weights_leave_it(place):
    store = BucketStore(Path(place))
    put(store, TEXT, "first", "w.safetensors")
    cached = store.folder(TEXT) / "w.safetensors"
    cached.write_text("frist")
    assert (store.folder(TEXT) / cached.name).read_text() == "first"
    store.free(TEXT)
    put(store, VOCABULARY, "second", "w.safetensors")
    lab.until(lambda: not cached.exists(), 20)
    assert list(store.root.glob("*/w.safetensors")) == [store.folder(VOCABULARY) / cached.name]


def test_a_study_wholly_in_a_bucket_equals_a_local_one_and_resumes_elsewhere(s3, place, tmp_path):
    local = train(toy.write_study(tmp_path), tmp_path / "out")
    for path in tmp_path.glob("*/*.*"):
        if path.parent.name in ("kid", "aunt", "far"):
            s3.put_file(path, f"{place}/data/{path.relative_to(tmp_path)}")
    study = toy.write_study(
        tmp_path,
        data={split: f"{place}/data/kid/{split}" for split in ("train", "valid", "test")},
        parents={n: {s: f"{place}/data/{n}/{s}" for s in ("train", "valid")} for n in ("aunt", "far")},
        tracking="mlflow",
    )
    out = f"{place}/out"
    assert train(study, out)["best"] == local["best"]
    assert (
        s3.cat_file(f"{out}/best/weights.safetensors")
        == (tmp_path / "out/best/weights.safetensors").read_bytes()
    )

    # Another machine has no cache. The parent is damaged, so only that and a new child are trained.
    shutil.rmtree(tmp_path / "cache")
    assert train(study, out)["stages"]["trained"] == 0
    for name in s3.glob(f"{out}/store/*/manifest.json"):
        if json.loads(s3.cat_file(name))["label"] == "parent aunt":
            s3.pipe_file(*s3.glob(name.replace("manifest.json", "*/weights.safetensors")), b"rot")
    changed = load_study(study, ["child_training.max_steps=3"])
    assert train(changed, out)["stages"]["trained"] == 2

    assert clean(out).freed_bytes > 100_000
    s3.get_file(f"{out}/best.yaml", tmp_path / "best.yaml")
    assert f"{place}/data/kid/train" in (tmp_path / "best.yaml").read_text()
    assert train(tmp_path / "best.yaml", tmp_path / "again", store=f"{out}/store")["stages"]["trained"] == 0
    s3.rm_file(f"{out}/report.html")
    assert toy.forebear("report", out).stdout == f"{out}/report.html\n"
    assert b"<html" in s3.cat_file(f"{out}/report.html")
    assert s3.size(f"{out}/mlflow.db") > 0


@pytest.mark.parametrize(
    ("variables", "arguments", "message"),
    [
        ({}, ["--out", "s3://absent/out"], "Create the bucket"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, ["--out", "s3://bucket/o"], "Set AWS_ACCESS_KEY_ID"),
        ({}, ["--out", "o", "--set", "data.train=s3://bucket/none"], "s3://bucket/none"),
    ],
)
def test_a_wrong_bucket_key_or_name_exits_2(s3, tmp_path, monkeypatch, variables, arguments, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = toy.forebear("train", toy.write_study(tmp_path), *arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert message in done.stderr
    assert "-secret" not in done.stderr and lab.S3["AWS_ACCESS_KEY_ID"] not in done.stderr


def test_the_users_objects_are_not_overwritten(s3, place, tmp_path):
    s3.pipe_file(f"{place}/best/mine", b"mine")
    with pytest.raises(InputError, match="would be overwritten"):
        train(toy.write_study(tmp_path), place)


def test_a_second_driver_is_refused_until_the_first_is_killed(s3, place, tmp_path):
    study = toy.write_study(tmp_path)
    endless = ["--set", "child_training.max_steps=10000000"]
    with lab.running([lab.BIN / "forebear", "train", study, "--out", place, *endless], tmp_path / "log"):
        lab.until(lambda: "trained parent" in (tmp_path / "log").read_text())
        with pytest.raises(InputError, match="Another study is running"):
            train(study, place)
    assert train(study, place)["stages"]["trained"] == 1


def test_a_driver_that_was_given_up_for_dead_writes_nothing_more(s3, place, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_BEATS_MISSED_BY_THE_DEAD", 0)
    taken = threading.Event()

    class Usurper(Observer):
        def stage(self, event):
            if event.kind == "training" and not taken.is_set():
                with lease.leased(Path(place, ".lock")):
                    taken.set()

    with pytest.raises(InputError, match="taken over"):
        train(toy.write_study(tmp_path), place, observer=Usurper())
    assert not s3.find(f"{place}/trials")
