"""The kinds of stage. Each only describes its work: `trainers` does it."""

from dataclasses import dataclass, field
from typing import Literal

from ..corpus.transliteration import Transliteration
from ..spaces.study import Decoding, ModelSize, Side
from ..spaces.training import Decay, SelectBy
from .stage import UNKEYED, UNKEYED_AT_DEFAULT, Stage

TEXT_FILE = "lines.txt"
MODEL_FILE = "model.json"
DECODING_FILE = "decoding.json"
VECTORS_FILE = "vectors.npy"
SUBWORDS_FILE = "subwords.model"
ROWS_FILE = "rows.npy"


@dataclass(frozen=True, eq=False, kw_only=True)
class Text(Stage):
    """Any stage that makes lines of text. The sizes let a plan be costed before the text exists."""

    lines: int = field(metadata=UNKEYED)
    letters: int = field(metadata=UNKEYED)
    """About as many as the text would have in Latin script."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Cleaned(Text):
    """The user's own text, put in the store before planning and known by its content."""

    digest: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Text):
    """A seeded choice of lines. Texts of equal length give the same line numbers, so pairs stay pairs."""

    texts: tuple[Text, ...]
    size: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Transliterated(Text):
    text: Text
    transliteration: Transliteration


@dataclass(frozen=True, eq=False, kw_only=True)
class Translation(Text):
    models: tuple["Network", ...]
    text: Text
    decoding: Decoding


@dataclass(frozen=True)
class Pairs:
    source: Text
    target: Text

    def reversed(self) -> "Pairs":
        return Pairs(self.target, self.source)

    def side(self, side: Side) -> Text:
        return self.source if side == "source" else self.target


@dataclass(frozen=True, eq=False, kw_only=True)
class Vocabulary(Stage):
    """Any stage that makes a SentencePiece model."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PinnedVocabulary(Vocabulary):
    digest: str


@dataclass(frozen=True, eq=False, kw_only=True)
class LearntVocabulary(Vocabulary):
    texts: tuple[Text, ...]
    size: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoded(Stage):
    text: Text
    vocabulary: Vocabulary
    marked: bool = field(default=False, metadata=UNKEYED_AT_DEFAULT)
    """Each sentence opens with a mark, by which the model can tell it from the child's own."""
    dropout: float = field(default=0.0, metadata=UNKEYED_AT_DEFAULT)
    copies: int = field(default=1, metadata=UNKEYED_AT_DEFAULT)


@dataclass(frozen=True)
class Part:
    """One corpus of a training mixture. A language model's has no source."""

    target: Encoded
    source: Encoded | None = None
    teacher_source: Encoded | None = None
    share: float = 1.0


@dataclass(frozen=True)
class Start:
    """The models whose weights a training starts from. All else starts random."""

    models: tuple["Network", ...] = ()
    random_side: Side | None = None
    compose_rows: bool = False
    averaged: bool = field(default=False, metadata=UNKEYED_AT_DEFAULT)
    """Take the models' mean. Otherwise each one's weights replace those of the ones before it."""


@dataclass(frozen=True)
class Frozen:
    last_decoder_layers: int = 0
    target_embeddings: bool = False


@dataclass(frozen=True)
class CrossEntropy:
    smoothing: float


@dataclass(frozen=True)
class OutputDivergence:
    """From the teacher's predictions, which it makes from each part's `teacher_source`."""

    teacher: "Network"
    divergence: Literal["js", "kl"]
    weight: float
    teacher_dropout: bool


@dataclass(frozen=True)
class SelfConsistency:
    """The batch runs twice, with different dropout, and each pass is the other's teacher under KL."""

    weight: float


@dataclass(frozen=True)
class EncoderDistillation:
    teacher: "Network"
    weight: float
    temperature: float


@dataclass(frozen=True)
class LanguageModelling:
    """Next-word loss through one side's lowest layers: on `text`, or else on the mixture itself."""

    side: Side
    layers: int
    smoothing: float
    weight: float = 1.0
    text: Encoded | None = None


@dataclass(frozen=True)
class Anchor:
    """EWC towards the weights that came from `model`. Without a Fisher it is plain L2."""

    model: "Network"
    strength: float
    fisher: "Fisher | None"


Term = CrossEntropy | OutputDivergence | SelfConsistency | EncoderDistillation | LanguageModelling | Anchor


@dataclass(frozen=True)
class Schedule:
    max_steps: int | None
    batch_tokens: int
    learning_rate: float
    dropout: float
    select_by: SelectBy
    max_epochs: float | None = None
    warmup_steps: int | None = None
    decay: Decay = "linear"
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float = 1.0
    valid_every: int | None = None
    patience: int | None = None
    average_checkpoints: int = 1
    # A term's own copy is what counts: a stage with no cross-entropy ignores it.
    label_smoothing: float = field(default=0.1, metadata=UNKEYED)
    workers: int | None = field(default=None, metadata=UNKEYED)
    gpu_share: float | None = field(default=None, metadata=UNKEYED)
    cores: int | None = field(default=None, metadata=UNKEYED)
    checkpoint_seconds: float | None = field(default=None, metadata=UNKEYED)


Role = Literal[
    "parent", "later_rounds", "reverse", "language_model", "child", "step1", "step2", "scratch", "average"
]


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(Stage):
    """Any stage that makes a model."""

    size: ModelSize
    languages: tuple[str, str]
    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    """The two sides share one table of embeddings if they share a vocabulary."""
    valid: tuple[Pairs, ...]
    transliteration: Transliteration | None = None
    """What the saved model applies to its input. The mixture and `valid` have had it already."""

    def vocabulary(self, side: Side) -> Vocabulary:
        return self.source_vocabulary if side == "source" else self.target_vocabulary


@dataclass(frozen=True, eq=False, kw_only=True)
class Pretrained(Network):
    """A model that was trained elsewhere, in our layout. Its vocabularies say which of its rows is whose."""

    digest: str
    parent: str = field(metadata=UNKEYED)
    place: str = field(metadata=UNKEYED)
    """A folder, or a name on the Hugging Face hub."""
    revision: str | None = field(metadata=UNKEYED)
    licences: tuple[tuple[str, str], ...]
    """By the name of the model that each came with."""
    child_vocabularies: tuple[Vocabulary, Vocabulary] = field(metadata=UNKEYED)
    """The same pieces, with the language tags of the child's pair."""
    knows_source: bool = field(metadata=UNKEYED)

    def for_child(self, source: Vocabulary, target: Vocabulary) -> tuple[Vocabulary, Vocabulary]:
        own_source, own_target = self.child_vocabularies
        return (
            own_source if source == self.source_vocabulary else source,
            own_target if target == self.target_vocabulary else target,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Training(Network):
    role: Role = field(metadata=UNKEYED)
    mixture: tuple[Part, ...]
    """An epoch is one pass over the first part."""
    terms: tuple[Term, ...]
    schedule: Schedule
    seed: int
    start: Start = field(default_factory=Start)
    frozen: Frozen = field(default_factory=Frozen)
    language_model: Side | None = None
    """The one side that the model has, if it is no translator."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fisher(Stage):
    model: Network
    valid: tuple[Pairs, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Representations(Stage):
    """The decoder's mean state over each of the first target sentences, given its source."""

    model: Network
    pairs: Pairs
    sentences: int = 200


@dataclass(frozen=True, eq=False, kw_only=True)
class Scores(Stage):
    hypotheses: Text
    references: Text
    language: str
    bertscore_model: str | None
