"""A recipe: one point of the space, with every setting fixed."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from .section import Count, Fraction, Section, Whole
from .training import ChildTraining, ParentTraining

CHILD = "child"
SCALE = ("model", "parent_budget", "child_budget")
"""The settings that spend more or less on one and the same method."""


class Member(Section):
    """One corpus of a round."""

    parent: str
    max_pairs: Count | None = None
    transliterate: bool | None = None

    def __str__(self) -> str:
        size = f"({self.max_pairs})" if self.max_pairs else ""
        script = {None: "", True: "[latin]", False: "[original]"}[self.transliterate]
        return self.parent + size + script


def _members(written: object) -> object:
    members = written if isinstance(written, list | tuple) else [written]
    return [{"parent": member} if isinstance(member, str) else member for member in members]


def _rounds(written: object) -> object:
    return [written] if isinstance(written, str) else written


Round = Annotated[tuple[Member, ...], BeforeValidator(_members), Field(min_length=1)]
Lineage = Annotated[tuple[Round, ...], BeforeValidator(_rounds)]


def lineage_name(lineage: Sequence[Round]) -> str:
    """`de>es+tr`: de first, then es and tr jointly."""
    return ">".join("+".join(sorted(map(str, members))) for members in lineage)


class Recipe(Section):
    # Settings are sampled in this order, so each stands after those that decide whether it applies.
    method: Literal["scratch", "tl", "tm", "consist", "tsft"] = "tm"
    lineage: Lineage = ()
    model: Literal["tiny", "small", "base"] | None = None
    parent_budget: PositiveFloat = 1.0
    child_budget: PositiveFloat = 1.0
    transliterate: bool = False
    collapse_repeats: bool = False
    tied_embeddings: bool = False
    inherit: Literal["last", "all"] = "last"
    round_replay: Fraction = 0.0
    oversampling: Annotated[float, Field(ge=0, le=1)] = 1.0
    round_vocabulary: Literal["own", "keep"] = "own"
    round_ewc_strength: NonNegativeFloat = 0.0
    vocabulary: Literal["own", "keep", "parent_like"] = "own"
    new_rows: Literal["random", "composed"] = "random"
    consist_weight: PositiveFloat = 7.0
    teacher: Lineage = ()
    teacher_dropout: bool = False
    divergence: Literal["js", "kl"] = "js"
    freeze_depth: Whole | None = None
    freeze_embeddings: bool = False
    step2: bool = True
    distill_weight: NonNegativeFloat = 4.0
    temperature: PositiveFloat = 2.0
    language_models: Literal["none", "source", "target", "both"] = "none"
    language_model_depth: Count | None = None
    regulariser: Literal["ewc", "l2", "language_model"] = "ewc"
    ewc_strength: NonNegativeFloat = 0.0
    encoder_strength: NonNegativeFloat | None = None
    decoder_strength: NonNegativeFloat | None = None
    language_model_weight: PositiveFloat = 1.0
    replay: Fraction = 0.0
    back_translation: bool = False
    back_translation_lines: Count | None = None
    back_translation_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    back_translation_rounds: Count = 1
    back_translation_beam: Count = 5
    back_translation_mark: bool = False
    reverse_lineage: Lineage = ()
    reverse_replay: Fraction = 0.0
    self_consistency: NonNegativeFloat = 0.0
    subword_dropout: Fraction = 0.0
    average_with: tuple["Recipe", ...] = ()
    parent_training: ParentTraining = ParentTraining()
    child_training: ChildTraining = ChildTraining()

    def uses(self, name: str) -> bool:
        """Whether the setting with this dotted name can change what the recipe trains."""
        return all(
            applies(self)
            for block, applies in _APPLIES.items()
            if name == block or name.startswith(f"{block}.")
        )

    def sets(self, name: str) -> bool:
        return name in self.model_fields_set

    def value(self, name: str) -> Any:
        return attrgetter(name)(self)

    @property
    def name(self) -> str:
        if self.method == "scratch":
            return "scratch"
        return f"{lineage_name(self.lineage)} · {self.method}"


def _transfers(recipe: Recipe) -> bool:
    return recipe.method != "scratch"


def _has_later_rounds(recipe: Recipe) -> bool:
    return _transfers(recipe) and len(recipe.lineage) > 1


def _has_teacher(recipe: Recipe) -> bool:
    return recipe.method in ("consist", "tsft")


def _two_steps(recipe: Recipe) -> bool:
    return recipe.method == "tsft" and recipe.step2


def _learns_from_references(recipe: Recipe) -> bool:
    return recipe.method != "tsft" or recipe.step2


def _translates_back(recipe: Recipe) -> bool:
    return _learns_from_references(recipe) and recipe.back_translation


def _mixes_parents(recipe: Recipe) -> bool:
    lineages = (recipe.lineage, recipe.teacher, recipe.reverse_lineage)
    is_joint = any(len(members) > 1 for lineage in lineages for members in lineage)
    return _trains_parents(recipe) and (is_joint or recipe.inherit == "all" or recipe.round_replay > 0)


def _trains_parents(recipe: Recipe) -> bool:
    return _transfers(recipe) or bool(_translates_back(recipe) and recipe.reverse_lineage)


def _pretrains(recipe: Recipe) -> bool:
    return recipe.method == "scratch" and recipe.language_models != "none"


def _has_start(recipe: Recipe) -> bool:
    return _pretrains(recipe) or (_transfers(recipe) and _learns_from_references(recipe))


def _anchors(recipe: Recipe, side: str) -> bool:
    pretrained = _pretrains(recipe) and recipe.language_models in (side, "both")
    return pretrained and recipe.regulariser != "language_model"


def _transliterates(recipe: Recipe) -> bool:
    return recipe.transliterate or any(m.transliterate for members in recipe.lineage for m in members)


_APPLIES: Mapping[str, Callable[[Recipe], Any]] = {
    "lineage": _transfers,
    "parent_budget": _transfers,
    "collapse_repeats": _transliterates,
    "inherit": _has_later_rounds,
    "round_replay": _has_later_rounds,
    "oversampling": _mixes_parents,
    "round_vocabulary": _has_later_rounds,
    "round_ewc_strength": _has_later_rounds,
    "vocabulary": lambda r: r.method not in ("scratch", "tl"),
    "new_rows": lambda r: r.uses("vocabulary") and r.vocabulary != "keep",
    "consist_weight": lambda r: r.method == "consist",
    "teacher": _has_teacher,
    "teacher_dropout": _has_teacher,
    "divergence": _has_teacher,
    "freeze_depth": lambda r: r.method == "tsft",
    "freeze_embeddings": lambda r: r.method == "tsft",
    "step2": lambda r: r.method == "tsft",
    "distill_weight": _two_steps,
    "temperature": lambda r: _two_steps(r) and r.distill_weight > 0,
    "language_models": lambda r: r.method == "scratch",
    "language_model_depth": _pretrains,
    "regulariser": _has_start,
    "ewc_strength": lambda r: _has_start(r) and r.regulariser != "language_model",
    "encoder_strength": lambda r: _anchors(r, "source"),
    "decoder_strength": lambda r: _anchors(r, "target"),
    "language_model_weight": lambda r: _pretrains(r) and r.regulariser == "language_model",
    "replay": lambda r: _transfers(r) and _learns_from_references(r),
    "back_translation": _learns_from_references,
    "back_translation_lines": _translates_back,
    "back_translation_share": _translates_back,
    "back_translation_rounds": _translates_back,
    "back_translation_beam": _translates_back,
    "back_translation_mark": _translates_back,
    "reverse_lineage": _translates_back,
    "reverse_replay": lambda r: _translates_back(r) and (_transfers(r) or r.reverse_lineage),
    "self_consistency": _learns_from_references,
    "subword_dropout": _learns_from_references,
    "child_training.reverse": _translates_back,
    "parent_training": lambda r: _trains_parents(r) or _pretrains(r),
    "parent_training.later_rounds": _has_later_rounds,
    "parent_training.reverse": lambda r: _has_teacher(r) or (_trains_parents(r) and r.back_translation),
    "parent_training.language_model": _pretrains,
    "child_training.step1": lambda r: r.method == "tsft",
    "child_training.step2": _two_steps,
    "child_training.scratch": lambda r: r.method == "scratch",
}
