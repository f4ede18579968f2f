import pytest

from forebear.spaces.errors import InputError
from forebear.stages.blocks import learnt_vocabulary
from forebear.stages.kinds import Cleaned, Encoded
from forebear.stages.store import Store

TEXT = Cleaned(label="text", digest="d", lines=1, letters=1)
VOCABULARY = learnt_vocabulary("v", [TEXT], 300)
ENCODED = Encoded(label="ids", text=TEXT, vocabulary=VOCABULARY)


def put(store, stage, content):
    with store.draft() as draft:
        (draft / "file").write_text(content)
        store.publish(stage, draft, {})


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    assert store.missing([ENCODED]) == [TEXT, VOCABULARY, ENCODED]
    for stage in (TEXT, VOCABULARY, ENCODED):
        put(store, stage, "first")
    return store


def test_the_first_to_publish_wins(store):
    put(store, VOCABULARY, "second")
    assert (store.folder(VOCABULARY) / "file").read_text() == "first"
    assert store.missing([ENCODED]) == []


def test_a_stage_that_raises_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), Store(tmp_path).draft() as draft:
        (draft / "file").write_text("half")
        raise KeyboardInterrupt
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("name", ["file", "manifest.json"])
def test_damage_is_noticed_and_what_was_built_on_it_is_rebuilt_if_it_changes(store, name):
    (store.folder(VOCABULARY) / name).write_text("rot")
    assert store.missing([VOCABULARY]) == [VOCABULARY]
    assert store.has(ENCODED)
    put(store, VOCABULARY, "different")
    assert store.missing([ENCODED]) == [ENCODED]


def test_a_later_format_is_refused_and_not_overwritten(store):
    (store.folder(TEXT) / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="later release"):
        store.has(TEXT)
