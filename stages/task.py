"""A study's cleaned data, as the texts that plans refer to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..spaces.study import Decoding, ModelSize, Side, VocabularySizes
from .kinds import Pairs, Pretrained, Text, Vocabulary


@dataclass(frozen=True)
class Corpus:
    name: str
    language: str
    """The language that it doesn't share with the rest of the study."""
    train: Pairs
    valid: Pairs

    def reversed(self) -> "Corpus":
        return replace(self, train=self.train.reversed(), valid=self.valid.reversed())


@dataclass(frozen=True)
class Task:
    """All that planning needs besides a recipe. It holds no test set, so no plan can see one."""

    shared_language: str
    shared_side: Side
    shared_vocabulary: Vocabulary
    child: Corpus
    parents: Mapping[str, Corpus]
    monolingual: Mapping[str, Text]
    size: ModelSize
    vocabulary_sizes: VocabularySizes
    decoding: Decoding
    seed: int
    bertscore_model: str | None = None
    backwards: bool = False
    pretrained: Mapping[str, Pretrained] = field(default_factory=dict)
    pretrained_backwards: Mapping[str, Pretrained] = field(default_factory=dict)
    """For those of them that can translate the other way."""

    @property
    def other_side(self) -> Side:
        return "source" if self.shared_side == "target" else "target"

    def language(self, side: Side) -> str:
        return self.shared_language if side == self.shared_side else self.child.language

    def reversed(self) -> "Task":
        """The same data, translated the other way."""
        return replace(
            self,
            shared_side=self.other_side,
            child=self.child.reversed(),
            parents={name: corpus.reversed() for name, corpus in self.parents.items()},
            backwards=not self.backwards,
            pretrained=self.pretrained_backwards,
            pretrained_backwards=self.pretrained,
        )
