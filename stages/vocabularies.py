"""Learning vocabularies from stored text, and pinning the one that a study's models share."""

import hashlib
from collections.abc import Sequence
from itertools import chain, islice
from math import ceil
from pathlib import Path

from ..corpus.subwords import Subwords
from ..spaces.errors import InputError, SettingError
from ..spaces.study import StudyFile
from .files import write_atomically
from .kinds import SUBWORDS_FILE, PinnedVocabulary, Text
from .store import Store

# More text than this no longer changes the pieces, only the time and memory that learning takes.
_MOST_LETTERS = 30_000_000


def learn_subwords(texts: Sequence[Text], size: int, store: Store) -> Subwords:
    stride = max(1, ceil(sum(text.letters for text in texts) / _MOST_LETTERS))
    lines = chain.from_iterable(store.lines(text) for text in texts)
    return Subwords.learn(list(islice(lines, 0, None, stride)), size)


def pin_shared_vocabulary(
    file: StudyFile, language: str, texts: Sequence[Text], store: Store, out: Path
) -> PinnedVocabulary:
    """The first run's vocabulary stays, so that adding a parent later retrains no other."""
    size = file.vocabulary_sizes.shared
    name = Path("vocabulary", f"{language}-{size}.model")
    pin = (file.shared_vocabulary or out) / name
    if pin.is_file():
        try:
            serialised = Subwords.load(pin).serialised
        except RuntimeError:
            raise InputError(f"{pin} is damaged. Delete it to learn the vocabulary again.") from None
    elif file.shared_vocabulary:
        raise SettingError(("shared_vocabulary",), f"found no {pin}. Name another study's --out folder.")
    else:
        serialised = learn_subwords(sorted(texts, key=lambda text: text.key), size, store).serialised
    write_atomically(out / name, serialised)
    stage = PinnedVocabulary(label=f"{language} vocabulary", digest=hashlib.sha256(serialised).hexdigest())
    with store.draft() as draft:
        (draft / SUBWORDS_FILE).write_bytes(serialised)
        store.publish(stage, draft, {})
    return stage
