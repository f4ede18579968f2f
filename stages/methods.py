"""The transfer methods. Each is a plan: it returns the child's last training, with all else upstream."""

from dataclasses import dataclass, replace
from functools import cached_property

from ..spaces.recipe import CHILD, Member, Recipe
from ..spaces.study import Decoding
from .blocks import anchor, encoded, learnt_vocabulary, part, translation, transliterated
from .defaults import estimated_tokens, schedule_for
from .kinds import (
    CrossEntropy,
    EncoderDistillation,
    Frozen,
    OutputDivergence,
    Pairs,
    Role,
    Scores,
    Start,
    Text,
    Training,
    Vocabulary,
)
from .language_models import monolingual_text, pretrained_sides, pretraining_text, with_language_models
from .lineage import Used, languages, own_vocabulary, plan_rounds, round_corpora, shares, use, vocabularies
from .task import Task

_CHILD_COPIES_IN_PARENT_LIKE_VOCABULARY = 10
_BACK_TRANSLATED_LINES_PER_PAIR = 15


def plan(task: Task, recipe: Recipe, child_seed: int | None = None) -> Training:
    """`child_seed` reruns the child's stages on the same parents."""
    child = _Child(task, recipe, task.seed if child_seed is None else child_seed)
    match recipe.method:
        case "scratch":
            return with_language_models(child.fine_tuning("scratch"), task, recipe, child.corpus)
        case "tl" | "tm":
            return child.anchored(child.fine_tuning("child"))
        case "consist":
            return child.anchored(_consist(child))
        case "tsft":
            step1 = _tsft_step1(child)
            return child.anchored(_tsft_step2(child, step1)) if recipe.step2 else step1


def scores(task: Task, pairs: Pairs, *models: Training) -> Scores:
    """Of one model, of an ensemble or, with no model, of copying the source."""
    return Scores(
        label=f"score {models[0].label if models else 'copying'}",
        hypotheses=translation(pairs.source, task.decoding, *models) if models else pairs.source,
        references=pairs.target,
        language=task.language("target"),
        bertscore_model=task.bertscore_model,
    )


def _consist(child: "_Child") -> Training:
    tuning = child.fine_tuning("child")
    return child.taught_by_parent(tuning, child.recipe.consist_weight)


def _tsft_step1(child: "_Child") -> Training:
    recipe = child.recipe
    # The paper freezes 4 of 6 layers.
    depth = (
        round(child.task.size.decoder_layers * 2 / 3) if recipe.freeze_depth is None else recipe.freeze_depth
    )
    step1 = replace(
        child.training("step1", [(child.corpus.train, 1.0)]),
        label=f"{child.label} step 1 l={depth}",
        terms=(),
        frozen=Frozen(depth, recipe.freeze_embeddings),
    )
    return child.taught_by_parent(step1, 1.0)


def _tsft_step2(child: "_Child", step1: Training) -> Training:
    recipe, step2 = child.recipe, child.fine_tuning("step2")
    distillation = EncoderDistillation(step1, recipe.distill_weight, recipe.temperature)
    return replace(
        step2,
        label=f"{child.label} step 2",
        start=Start((step1,)),
        terms=(*step2.terms, distillation) if recipe.distill_weight else step2.terms,
    )


@dataclass(frozen=True)
class _Child:
    """The pieces that the methods assemble a child's trainings from."""

    task: Task
    recipe: Recipe
    seed: int

    @property
    def label(self) -> str:
        return f"{'reverse ' * self.task.backwards}{self.recipe.name}"

    @cached_property
    def corpus(self) -> Used:
        return use(self.task, self.recipe, Member(parent=CHILD))

    @cached_property
    def parent(self) -> Training | None:
        return plan_rounds(self.task, self.recipe)[-1] if self.recipe.uses("lineage") else None

    @cached_property
    def last_round(self) -> list[Used]:
        return round_corpora(self.task, self.recipe, self.recipe.lineage[-1])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        task, recipe, side = self.task, self.recipe, self.task.other_side
        name, own = task.child.name, self.corpus.train.side(side)
        choice = recipe.vocabulary if recipe.uses("vocabulary") else "own"
        if self.parent and choice == "keep":
            return self.parent.vocabulary(side)
        if choice == "parent_like":
            texts = [each.train.side(side) for each in self.last_round]
            size = task.vocabulary_sizes.joint if len(texts) > 1 else task.vocabulary_sizes.parent
            return learnt_vocabulary(name, texts + [own] * _CHILD_COPIES_IN_PARENT_LIKE_VOCABULARY, size)
        size = task.vocabulary_sizes.child
        if side in pretrained_sides(recipe):
            return learnt_vocabulary(name, [own, pretraining_text(task, self.corpus, side)], size)
        return own_vocabulary(
            task, name, [self.corpus], size, tied=recipe.tied_embeddings and not self.parent
        )

    def training(self, role: Role, mixture: list[tuple[Pairs, float]]) -> Training:
        """Cross-entropy on the mixture, from the parent if there is one."""
        task, recipe = self.task, self.recipe
        source, target = vocabularies(task, self.vocabulary, self.parent, recipe.tied_embeddings)
        tokens = estimated_tokens(self.corpus.train.target)
        schedule = schedule_for(role, recipe, task.size, tokens, mixed=len(mixture) > 1)
        return Training(
            label=self.label,
            role=role,
            size=task.size,
            languages=languages(task, [self.corpus]),
            source_vocabulary=source,
            target_vocabulary=target,
            mixture=tuple(part(pairs, source, target, share) for pairs, share in mixture),
            valid=(self.corpus.valid,),
            terms=(CrossEntropy(schedule.label_smoothing),),
            schedule=schedule,
            seed=self.seed,
            start=Start(
                (self.parent,) if self.parent else (),
                random_side=task.other_side if recipe.method == "tl" else None,
                compose_rows=recipe.uses("new_rows") and recipe.new_rows == "composed",
            ),
            transliteration=self.corpus.transliteration,
        )

    def fine_tuning(self, role: Role) -> Training:
        """A training on the child's pairs, with back-translated and replayed ones if the recipe says so."""
        recipe = self.recipe
        replay = recipe.replay if recipe.uses("replay") else 0.0
        synthetic = recipe.back_translation_share if recipe.back_translation else 0.0
        mixture = [(self.corpus.train, (1 - replay) * (1 - synthetic))]
        if synthetic:
            mixture.append((self._back_translated(), (1 - replay) * synthetic))
        if replay:
            weighted = zip(self.last_round, shares(self.last_round, recipe.oversampling), strict=True)
            mixture += [(each.train, replay * share) for each, share in weighted]
        return self.training(role, mixture)

    def anchored(self, training: Training) -> Training:
        (start,) = training.start.models
        penalty = anchor(start, self.recipe.ewc_strength, weighted=self.recipe.regulariser == "ewc")
        return replace(training, terms=(*training.terms, *penalty))

    def taught_by_parent(self, training: Training, weight: float) -> Training:
        teacher, recipe = self.parent, self.recipe
        assert teacher
        replayed = {each.train.target: each.train.source for each in self.last_round}
        mixture = []
        for each in training.mixture:
            source = replayed.get(each.target.text) or self._pseudo_source(each.target.text)
            mixture.append(replace(each, teacher_source=encoded(source, teacher.source_vocabulary)))
        term = OutputDivergence(teacher, recipe.divergence, weight, recipe.teacher_dropout)
        return replace(training, mixture=tuple(mixture), terms=(*training.terms, term))

    def _pseudo_source(self, target: Text) -> Text:
        """The target text in the language of the last round's largest parent."""
        largest = self.last_round[0]
        lineage = ((Member(parent=largest.original.name, max_pairs=largest.train.source.lines),),)
        plain = Recipe(
            lineage=lineage,
            parent_budget=self.recipe.parent_budget,
            parent_training=self.recipe.parent_training,
        )
        (reverse,) = plan_rounds(self.task.reversed(), plain)
        reverse = replace(reverse, label=f"reverse parent {largest.original.name}")
        return transliterated(translation(target, Decoding(), reverse), largest.transliteration)

    def _back_translated(self) -> Pairs:
        recipe = self.recipe
        lines = (
            recipe.back_translation_lines or _BACK_TRANSLATED_LINES_PER_PAIR * self.corpus.train.source.lines
        )
        text = monolingual_text(self.task, "target", lines)
        changes = {
            "method": "scratch" if recipe.method == "scratch" else "tm",
            "language_models": "none",
            "ewc_strength": 0.0,
            "replay": 0.0,
            "back_translation": False,
        }
        reverse = plan(self.task.reversed(), recipe.model_copy(update=changes))
        source = translation(text, Decoding(), reverse)
        return Pairs(transliterated(source, self.corpus.transliteration), text)
