"""A parent as the child's teacher: it reads each of the child's sentences in its own language."""

from dataclasses import replace

from ..spaces.errors import SettingError
from ..spaces.recipe import Member, Recipe, lineage_name
from ..spaces.study import Decoding
from .blocks import encoded, translation, transliterated
from .child import Child
from .kinds import Network, OutputDivergence, Pretrained, Text, Training
from .lineage import Used, corpora_of, plan_rounds
from .task import Task


def taught(child: Child, training: Training, weight: float) -> Training:
    task, recipe = child.task, child.recipe
    lineage = recipe.teacher or recipe.lineage
    teacher = plan_rounds(task, recipe.model_copy(update={"lineage": lineage}))[-1]
    if teacher.target_vocabulary != child.rounds[-1].target_vocabulary:
        problem = (
            f"{lineage_name(lineage)} and {lineage_name(recipe.lineage)} have different target vocabularies."
        )
        cure = "Start both from the same pretrained model, or from none and without `tied_embeddings`."
        raise SettingError(("recipe", "teacher"), f"{problem} {cure}")
    known = corpora_of(task, recipe, lineage[-1:])
    originals = {each.train.target: each.train.source for each in (*child.parents, *known)}
    mixture = []
    for each in training.mixture:
        source = originals.get(each.target.text) or _pseudo_source(
            task, recipe, teacher, known, each.target.text
        )
        teacher_source = replace(encoded(source, teacher.source_vocabulary), copies=each.target.copies)
        mixture.append(replace(each, teacher_source=teacher_source))
    term = OutputDivergence(teacher, recipe.divergence, weight, recipe.teacher_dropout)
    return replace(training, mixture=tuple(mixture), terms=(*training.terms, term))


def _pseudo_source(task: Task, recipe: Recipe, teacher: Network, known: list[Used], target: Text) -> Text:
    """The target text in the language of the teacher's largest corpus."""
    reverse: Network | None
    if isinstance(teacher, Pretrained):
        if not (reverse := task.pretrained_backwards.get(teacher.parent)):
            problem = (
                f"`{recipe.method}` needs a model that translates the other way: name one under `reverse`."
            )
            raise SettingError(("parents", teacher.parent), problem)
        if not teacher.knows_source:
            problem = f"it lacks {teacher.languages[0]}. To teach, its `source` must be a language it knows."
            raise SettingError(("parents", teacher.parent), problem)
        return transliterated(translation(target, Decoding(), reverse), teacher.transliteration)
    largest = known[0]
    lineage = ((Member(parent=largest.original.name, max_pairs=largest.train.source.lines),),)
    plain = Recipe(
        lineage=lineage, parent_budget=recipe.parent_budget, parent_training=recipe.parent_training
    )
    (reverse,) = plan_rounds(task.reversed(), plain)
    reverse = replace(reverse, label=f"reverse parent {largest.original.name}")
    return transliterated(translation(target, Decoding(), reverse), largest.transliteration)
