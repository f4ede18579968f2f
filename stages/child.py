"""The pieces that the methods assemble a child's trainings from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..spaces.recipe import CHILD, Member, Recipe
from ..spaces.study import ModelSize
from .blocks import anchor, learnt_vocabulary, part, resampled, sample
from .defaults import estimated_tokens, schedule_for
from .kinds import (
    CrossEntropy,
    Network,
    Pairs,
    Pretrained,
    Role,
    SelfConsistency,
    Start,
    Training,
    Vocabulary,
)
from .language_models import pretrained_sides, pretraining_text
from .lineage import (
    Share,
    Used,
    corpora_of,
    languages,
    own_vocabulary,
    plan_rounds,
    replayed,
    use,
    vocabularies,
)
from .task import Task

_CHILD_COPIES_IN_PARENT_LIKE_VOCABULARY = 10
_CHECKPOINT_TOKENS, _FEWEST_CHECKPOINT_PAIRS = 6000, 200


@dataclass(frozen=True)
class Child:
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
    def rounds(self) -> list[Network]:
        return plan_rounds(self.task, self.recipe) if self.recipe.uses("lineage") else []

    @property
    def size(self) -> ModelSize:
        return self.rounds[0].size if self.rounds else self.task.size

    @property
    def pretrained(self) -> Pretrained | None:
        return next((each for each in self.rounds if isinstance(each, Pretrained)), None)

    @cached_property
    def _rounds_inherited(self) -> slice:
        return slice(0 if self.recipe.uses("inherit") and self.recipe.inherit == "all" else -1, None)

    @cached_property
    def parents(self) -> list[Used]:
        """The corpora of the rounds that it inherits from."""
        return corpora_of(self.task, self.recipe, self.recipe.lineage[self._rounds_inherited])

    @cached_property
    def vocabulary(self) -> Vocabulary:
        task, recipe, side = self.task, self.recipe, self.task.other_side
        name, own = task.child.name, self.corpus.train.side(side)
        choice = recipe.vocabulary if recipe.uses("vocabulary") else "own"
        if (
            self.pretrained
            and recipe.uses("vocabulary")
            and (choice != "own" or not recipe.sets("vocabulary"))
        ):
            choice = "keep"
        if choice == "keep":
            return self.rounds[-1].vocabulary(side)
        if choice == "parent_like":
            texts = [each.train.side(side) for each in self.parents]
            size = task.vocabulary_sizes.joint if len(texts) > 1 else task.vocabulary_sizes.parent
            return learnt_vocabulary(name, texts + [own] * _CHILD_COPIES_IN_PARENT_LIKE_VOCABULARY, size)
        size = task.vocabulary_sizes.child
        if side in pretrained_sides(recipe):
            return learnt_vocabulary(name, [own, pretraining_text(task, self.corpus, side)], size)
        return own_vocabulary(
            task, name, [self.corpus], size, tied=recipe.tied_embeddings and not self.rounds
        )

    @cached_property
    def _checkpoint_pairs(self) -> Pairs:
        """Decoding all of a large validation set at every checkpoint would take as long as the steps."""
        valid = self.corpus.valid
        tokens = max(_CHECKPOINT_TOKENS, estimated_tokens(self.corpus.train.target) // 20)
        size = max(_FEWEST_CHECKPOINT_PAIRS, valid.target.lines * tokens // estimated_tokens(valid.target))
        return Pairs(sample([valid.source], size), sample([valid.target], size))

    def training(self, role: Role, mixture: Sequence[Share]) -> Training:
        """Cross-entropy on the mixture, from the parent if there is one."""
        task, recipe, parent = self.task, self.recipe, self.rounds[-1] if self.rounds else None
        source, target = vocabularies(task, self.vocabulary, parent, recipe.tied_embeddings)
        if self.pretrained:
            source, target = self.pretrained.for_child(source, target)
        tokens = estimated_tokens(self.corpus.train.target)
        schedule = schedule_for(
            role, recipe, self.size, tokens, mixed=len(mixture) > 1, pretrained=bool(self.pretrained)
        )
        return Training(
            label=self.label,
            role=role,
            size=self.size,
            languages=languages(task, [self.corpus]),
            source_vocabulary=source,
            target_vocabulary=target,
            mixture=tuple(
                part(each.pairs, source, target, each.share, marked=each.marked) for each in mixture
            ),
            valid=(self._checkpoint_pairs,),
            terms=(CrossEntropy(schedule.label_smoothing),),
            schedule=schedule,
            seed=self.seed,
            start=Start(
                tuple(self.rounds[self._rounds_inherited]),
                random_side=task.other_side if recipe.method == "tl" else None,
                compose_rows=recipe.uses("new_rows") and recipe.new_rows == "composed",
            ),
            transliteration=self.corpus.transliteration,
        )

    def fine_tuning(self, role: Role, back_translated: Pairs | None) -> Training:
        """A training on the child's pairs, with back-translated and replayed ones if the recipe says so."""
        recipe = self.recipe
        replay = recipe.replay if recipe.uses("replay") and self.parents else 0.0
        synthetic = recipe.back_translation_share if back_translated else 0.0
        mixture = [Share(self.corpus.train, (1 - replay) * (1 - synthetic))]
        if back_translated:
            mixture.append(Share(back_translated, (1 - replay) * synthetic, recipe.back_translation_mark))
        mixture += replayed(self.task, recipe, self.parents, replay) if replay else []
        training = self.training(role, mixture)
        if recipe.subword_dropout:
            own, *others = training.mixture
            halves = (
                replace(each, share=own.share / 2) for each in (own, resampled(own, recipe.subword_dropout))
            )
            training = replace(training, mixture=(*halves, *others))
        consistency = (SelfConsistency(recipe.self_consistency),) if recipe.self_consistency else ()
        return replace(training, terms=(*training.terms, *consistency))

    def anchored(self, training: Training) -> Training:
        start, recipe = training.start.models[-1], self.recipe
        penalty = anchor(start, recipe.ewc_strength, weighted=recipe.regulariser == "ewc")
        return replace(training, terms=(*training.terms, *penalty))
