"""Multi-round transfer: a training for each round, starting from the one before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..corpus.transliteration import Transliteration
from ..spaces.recipe import Member, Recipe, Round, lineage_name
from .blocks import anchor, learnt_vocabulary, part, sample, transliterated
from .defaults import estimated_tokens, schedule_for
from .kinds import CrossEntropy, Network, Pairs, Pretrained, Role, Start, Training, Vocabulary
from .task import Corpus, Task


@dataclass(frozen=True)
class Used:
    """A corpus as a round or the child uses it: perhaps cut down, perhaps transliterated."""

    original: Corpus
    train: Pairs
    valid: Pairs
    transliteration: Transliteration | None


class Share(NamedTuple):
    pairs: Pairs
    share: float
    marked: bool = False


def use(task: Task, recipe: Recipe, member: Member) -> Used:
    corpus = task.parents.get(member.parent, task.child)
    cut = Pairs(
        sample([corpus.train.source], member.max_pairs), sample([corpus.train.target], member.max_pairs)
    )
    wanted = recipe.transliterate if member.transliterate is None else member.transliterate
    latin = (
        Transliteration(corpus.language, recipe.collapse_repeats) if wanted and not task.backwards else None
    )
    train, valid = (
        replace(pairs, source=transliterated(pairs.source, latin)) for pairs in (cut, corpus.valid)
    )
    return Used(replace(corpus, train=cut), train, valid, latin)


def corpora_of(task: Task, recipe: Recipe, rounds: Sequence[Round]) -> list[Used]:
    """Largest first, so that the order in which a joint round is written doesn't matter."""
    members = dict.fromkeys(
        member for each in rounds for member in each if member.parent not in task.pretrained
    )
    used = [use(task, recipe, member) for member in members]
    return sorted(
        used, key=lambda each: (-each.train.source.lines, each.original.language, each.train.source.key)
    )


def shares(corpora: Sequence[Used], oversampling: float) -> list[float]:
    """In proportion to size at 0, and equal at 1."""
    weights = [each.train.source.lines ** (1 - oversampling) for each in corpora]
    return [weight / sum(weights) for weight in weights]


def replayed(task: Task, recipe: Recipe, corpora: Sequence[Used], share: float) -> list[Share]:
    """Where their target is another language, a mark on the source tells the model so."""
    weighted = zip(corpora, shares(corpora, recipe.oversampling), strict=True)
    return [Share(each.train, share * own, task.shared_side == "source") for each, own in weighted]


def vocabularies(
    task: Task, other: Vocabulary, previous: Network | None, tied: bool
) -> tuple[Vocabulary, Vocabulary]:
    """The source and target vocabularies, given that of the side which isn't shared."""
    shared = previous.vocabulary(task.shared_side) if previous else other if tied else task.shared_vocabulary
    return (other, shared) if task.shared_side == "target" else (shared, other)


def own_vocabulary(task: Task, name: str, corpora: Sequence[Used], size: int, *, tied: bool) -> Vocabulary:
    if not tied:
        return learnt_vocabulary(name, (each.train.side(task.other_side) for each in corpora), size)
    sides = (task.other_side, task.shared_side)
    return learnt_vocabulary(name, (each.train.side(side) for each in corpora for side in sides), size)


def languages(task: Task, corpora: Sequence[Used]) -> tuple[str, str]:
    other = "+".join(each.original.language for each in corpora)
    return (other, task.shared_language) if task.shared_side == "target" else (task.shared_language, other)


def plan_rounds(task: Task, recipe: Recipe) -> list[Network]:
    rounds: list[Network] = []
    for members in recipe.lineage:
        rounds.append(task.pretrained.get(members[0].parent) or _plan_round(task, recipe, rounds))
    return rounds


def _plan_round(task: Task, recipe: Recipe, earlier: Sequence[Network]) -> Training:
    lineage, previous = recipe.lineage[: len(earlier) + 1], earlier[-1] if earlier else None
    name, corpora = lineage_name(lineage), corpora_of(task, recipe, lineage[-1:])
    again = corpora_of(task, recipe, lineage[:-1]) if recipe.round_replay else []
    tied = recipe.tied_embeddings and previous is None
    pretrained = any(isinstance(each, Pretrained) for each in earlier)
    if previous and (
        recipe.round_vocabulary == "keep" or (pretrained and not recipe.sets("round_vocabulary"))
    ):
        other = previous.vocabulary(task.other_side)
    else:
        size = task.vocabulary_sizes.joint if len(corpora + again) > 1 else task.vocabulary_sizes.parent
        other = own_vocabulary(task, name.rpartition(">")[2], corpora + again, size, tied=tied)
    source, target = vocabularies(task, other, previous, tied)
    role: Role = "reverse" if task.backwards else "later_rounds" if previous else "parent"
    model_size = previous.size if previous else task.size
    tokens = sum(estimated_tokens(each.train.target) for each in corpora)
    schedule = schedule_for(role, recipe, model_size, tokens, pretrained=pretrained)
    left, weighted = (
        1 - recipe.round_replay * bool(again),
        zip(corpora, shares(corpora, recipe.oversampling), strict=True),
    )
    mixture = [Share(each.train, left * share) for each, share in weighted]
    mixture += replayed(task, recipe, again, recipe.round_replay)
    return Training(
        label=f"{'reverse ' * task.backwards}parent {name}",
        role=role,
        size=model_size,
        languages=languages(task, corpora),
        source_vocabulary=source,
        target_vocabulary=target,
        mixture=tuple(part(each.pairs, source, target, each.share, marked=each.marked) for each in mixture),
        valid=tuple(each.valid for each in corpora),
        terms=(
            CrossEntropy(schedule.label_smoothing),
            *(anchor(previous, recipe.round_ewc_strength) if previous else ()),
        ),
        schedule=schedule,
        seed=task.seed,
        start=Start((previous,) if previous else ()),
    )
