"""A study's pretrained parents as stages, with their vocabularies extended for the child."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..corpus.languages import matching
from ..corpus.subwords import Subwords
from ..corpus.transliteration import Transliteration
from ..spaces.errors import InputError, SettingError
from ..spaces.study import StudyFile
from .blocks import sample, transliterated
from .kinds import ROWS_FILE, SUBWORDS_FILE, Pairs, PinnedVocabulary, Pretrained
from .origins import Origin
from .store import Store
from .task import Corpus, Task

_FISHER_PAIRS = 500
Pair = tuple[str, str]


def with_pretrained(task: Task, file: StudyFile, store: Store) -> Task:
    forwards, backwards = {}, {}
    for name, parent in file.parents.items():
        if not parent.model:
            continue
        there = _Adoption(
            name, parent.licence, file.languages_of(name), (file.source, file.target), task.child, store
        )
        try:
            origin = Origin.of(parent.model)
            forwards[name] = there.stage(parent.model, origin)
            if reverse := parent.reverse or (origin.is_multilingual and parent.model):
                backwards[name] = there.reversed().stage(
                    reverse, Origin.of(reverse) if parent.reverse else origin
                )
        except InputError as error:
            raise SettingError(("parents", name), str(error)) from None
    return replace(task, pretrained=forwards, pretrained_backwards=backwards)


@dataclass(frozen=True)
class _Adoption:
    name: str
    licence: str | None
    languages: Pair
    child_languages: Pair
    child: Corpus
    store: Store

    def reversed(self) -> "_Adoption":
        return replace(
            self,
            languages=self.languages[::-1],
            child_languages=self.child_languages[::-1],
            child=self.child.reversed(),
        )

    def stage(self, place: str, origin: Origin) -> Pretrained:
        title = place if origin.revision else Path(place).name
        own, for_child, knows_source = self._ours(origin) if origin.is_ours else self._foreign(origin)
        described = origin.config.get("transliteration")
        latin = Transliteration(**described) if described else None
        source, target = (
            sample([text], _FISHER_PAIRS) for text in (self.child.train.source, self.child.train.target)
        )
        licences = origin.licences(title) | ({title: self.licence} if self.licence else {})
        return Pretrained(
            label=f"pretrained {title}",
            size=origin.size(),
            languages=self.languages,
            source_vocabulary=own[0],
            target_vocabulary=own[1],
            # Its own data isn't at hand, so EWC weighs it on the child's.
            valid=(Pairs(transliterated(source, latin), target),),
            transliteration=latin,
            digest=origin.digest(),
            parent=self.name,
            place=place,
            revision=origin.revision,
            licences=tuple(sorted(licences.items())),
            child_vocabularies=(for_child[0], for_child[1]),
            knows_source=knows_source,
        )

    def _ours(self, origin: Origin) -> tuple[list[PinnedVocabulary], list[PinnedVocabulary], bool]:
        if not any(
            matching(own.split("+"), given)
            for given, own in zip(self.languages, origin.config["languages"], strict=True)
        ):
            pair = " to ".join(origin.config["languages"])
            raise InputError(f"it translates {pair}, so it shares neither side with the child.")
        try:
            pinned = [
                self._pinned(Subwords.load(origin.folder / f"{side}.model")) for side in ("source", "target")
            ]
        except (OSError, RuntimeError):
            raise InputError(f"the vocabularies in {origin.folder} are missing or damaged.") from None
        return pinned, pinned, True

    def _foreign(self, origin: Origin) -> tuple[list[PinnedVocabulary], list[PinnedVocabulary], bool]:
        from ..corpus.foreign import ForeignTokeniser

        try:
            theirs = ForeignTokeniser.load(origin.folder)
        # Transformers raises many kinds for a tokeniser whose files are missing.
        except Exception as error:
            raise InputError(f"its tokeniser can't be read: {error}") from None

        def tagged(pair: Pair) -> Sequence[str | None]:
            """Marian names the target's language, if any, at the start of the source."""
            return pair if origin.is_multilingual else (pair[1] if theirs.has_tags else None, None)

        own, for_child = tagged(self.languages), tagged(self.child_languages)
        known = {language: theirs.tag_of(language) for language in (*own, *for_child) if language}
        tags: Mapping[str | None, str] = {
            language: tag or f"__{language}__" for language, tag in known.items()
        }
        pairs = zip((*own, *for_child), (*own, *own), strict=True)
        new = {
            tags[language]: known.get(like or "")
            for language, like in pairs
            if language and not known[language]
        }
        texts = (self.child.train.source, self.child.train.target)
        characters = {
            each for side, text in enumerate(texts) for each in theirs.lacking(side, self.store.lines(text))
        }
        sides = [theirs.adopted(side, characters, new) for side in range(2)]
        for_parent, retagged = (
            [
                self._pinned(side.opening_with(tags.get(language)), side.rows)
                for side, language in zip(sides, pair, strict=True)
            ]
            for pair in (own, for_child)
        )
        return for_parent, retagged, not origin.is_multilingual or known[self.languages[0]] is not None

    def _pinned(self, subwords: Subwords, rows: Sequence[int] = ()) -> PinnedVocabulary:
        numbers = np.array(rows, dtype=np.int64)
        digest = hashlib.sha256(subwords.serialised + numbers.tobytes()).hexdigest()
        stage = PinnedVocabulary(label=f"{self.name} vocabulary", digest=digest)
        if not self.store.has(stage):
            with self.store.draft() as draft:
                (draft / SUBWORDS_FILE).write_bytes(subwords.serialised)
                if rows:
                    np.save(draft / ROWS_FILE, numbers)
                self.store.publish(stage, draft, {})
        return stage
