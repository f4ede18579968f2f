"""The study file's keys, apart from the recipe's."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    model_validator,
)

from .data import ChildData, Cleaning, Files, Language
from .locations import Location
from .resources import Resources
from .section import Count, Section, Whole, suggestion

Side = Literal["source", "target"]
Baseline = Literal["scratch", "parent", "single_parent", "tsft"]
Metric = Literal["bleu", "chrf", "bertscore"]


def _folder_or_name(place: str, info: ValidationInfo) -> str:
    folder = Path((info.context or {}).get("folder", ".")) / Path(place).expanduser()
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", place) and not folder.exists()
    return place if is_name else str(folder.absolute())


ModelPlace = Annotated[str, AfterValidator(_folder_or_name)]


class Parent(Section):
    train: Files = ()
    valid: Files = ()
    source: Language | None = None
    target: Language | None = None
    model: ModelPlace | None = None
    reverse: ModelPlace | None = None
    licence: str | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if bool(self.train) == bool(self.model):
            raise ValueError("give either a corpus under `train`, or a pretrained `model`.")
        for key in ("valid",) if self.model else ("reverse", "licence"):
            if getattr(self, key):
                raise ValueError(f"`{key}` goes with `{'train' if self.model else 'model'}`: remove it.")
        return self


class ModelSize(Section):
    encoder_layers: Count = 3
    decoder_layers: Count = 3
    width: Count = 256
    feed_forward: Count = 1024
    heads: Count = 4

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads or self.width % 2 or self.width < 4:
            raise ValueError(f"`width` must be even, at least 4, and a multiple of `heads` ({self.heads}).")
        return self


SIZES = {
    "tiny": ModelSize(encoder_layers=2, decoder_layers=2, width=128, feed_forward=512),
    "small": ModelSize(),
    "base": ModelSize(encoder_layers=6, decoder_layers=6, width=512, feed_forward=2048, heads=8),
}


def _named_size(written: object) -> object:
    if isinstance(written, str) and written not in SIZES:
        raise ValueError(f"no size is called {written!r}. {suggestion(written, SIZES)}")
    return SIZES[written] if isinstance(written, str) else written


class VocabularySizes(Section):
    shared: Count = 4000
    parent: Count = 4000
    joint: Count = 8000
    child: Count = 1000


class Decoding(Section):
    beam: Count = 5
    length_penalty: NonNegativeFloat = 1.0


def _seconds(written: object) -> object:
    if not isinstance(written, str):
        return written
    if not re.fullmatch(r"(\s*\d+(\.\d+)?\s*[dhms])+", written):
        raise ValueError(f"{written!r} is no duration: write it like 90s, 20m, 2h or 1h30m.")
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return sum(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+)\s*(\w)", written))


class Search(Section):
    trials: Count | None = None
    time: Annotated[PositiveFloat, BeforeValidator(_seconds)] | None = None
    metric: Metric = "chrf"
    sampler: Literal["tpe", "random", "grid", "gp", "qmc", "nsgaii"] = "tpe"
    prune: bool = True
    concurrency: Count | None = None
    finalists: Count = 3
    seeds: Whole = 2
    baselines: tuple[Baseline, ...] = get_args(Baseline)


class StudyFile(Section):
    name: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)] | None = None
    source: Language
    target: Language
    data: ChildData
    parents: dict[Language, Parent] = Field(default_factory=dict)
    monolingual: dict[Language, Files] = Field(default_factory=dict)
    exclude: Files = ()
    cleaning: Cleaning = Cleaning()
    model: Annotated[ModelSize, BeforeValidator(_named_size)] = SIZES["small"]
    vocabulary_sizes: VocabularySizes = VocabularySizes()
    shared_vocabulary: Location | None = None
    # These four may hold distributions, so loading.py parses them, as spaces.
    recipe: Any = None
    compare: Any = None
    parent_training: dict[str, Any] = Field(default_factory=dict)
    child_training: dict[str, Any] = Field(default_factory=dict)
    seeds: Count = 1
    decoding: Decoding = Decoding()
    bertscore: bool | str = False
    search: Search = Search()
    resources: Resources = Resources()
    tracking: Literal["mlflow", "none"] = "mlflow"
    seed: Whole = 1
    child_seed: Whole | None = None

    @property
    def title(self) -> str:
        return self.name or f"{self.source}-{self.target}"

    @property
    def pretrained_parents(self) -> list[str]:
        return [name for name, parent in self.parents.items() if parent.model]

    @property
    def corpus_parents(self) -> list[str]:
        return [name for name, parent in self.parents.items() if parent.train]

    def languages_of(self, parent_name: str) -> tuple[str, str]:
        parent = self.parents[parent_name]
        if parent.model:
            return parent.source or self.source, parent.target or self.target
        source = parent.source or parent_name
        into_parent = source == self.source and source != parent_name
        return source, parent.target or (parent_name if into_parent else self.target)

    @property
    def shared_side(self) -> Side:
        """The side on which every parent has the child's language."""
        same_target = all(self.languages_of(name)[1] == self.target for name in self.parents)
        return "target" if same_target else "source"

    def has_text(self, side: str) -> bool:
        """Beyond the child's own pairs."""
        language = self.source if side == "source" else self.target
        return language in self.monolingual or (bool(self.corpus_parents) and self.shared_side == side)

    @property
    def child_language(self) -> str:
        return self.source if self.shared_side == "target" else self.target
