"""The transfer methods. Each is a plan: it returns the child's last training, with all else upstream."""

from dataclasses import replace

from ..spaces.consistency import check_freeze_depth
from ..spaces.errors import SettingError
from ..spaces.recipe import Recipe
from ..spaces.study import SIZES, Decoding
from .blocks import translation, transliterated
from .child import Child
from .kinds import EncoderDistillation, Frozen, Pairs, Scores, Start, Training
from .language_models import monolingual_text, with_language_models
from .lineage import Share
from .task import Task
from .teaching import taught

_BACK_TRANSLATED_LINES_PER_PAIR = 15


def plan(task: Task, recipe: Recipe, child_seed: int | None = None) -> Training:
    """`child_seed` reruns the child's stages on the same parents."""
    sized = replace(task, size=SIZES[recipe.model]) if recipe.model else task
    child = Child(sized, recipe, task.seed if child_seed is None else child_seed)
    wanted = recipe.uses("back_translation") and recipe.back_translation
    model = _train(child, _back_translated(child) if wanted else None)
    return _average(model, [plan(task, other, child_seed) for other in recipe.average_with])


def scores(task: Task, pairs: Pairs, *models: Training) -> Scores:
    """Of one model, of an ensemble or, with no model, of copying the source."""
    return Scores(
        label=f"score {models[0].label if models else 'copying'}",
        hypotheses=translation(pairs.source, task.decoding, *models) if models else pairs.source,
        references=pairs.target,
        language=task.language("target"),
        bertscore_model=task.bertscore_model,
    )


def can_average(first: Training, second: Training) -> bool:
    """Weights mean the same thing only in models that grew from one start, with the same rows."""

    def origin(model: Training) -> object:
        while (
            model.start.models
            and isinstance(earlier := model.start.models[-1], Training)
            and earlier.role == "step1"
        ):
            model = earlier
        return (
            model.start.models[-1:],
            model.source_vocabulary,
            model.target_vocabulary,
            model.transliteration,
        )

    return bool(first.start.models) and origin(first) == origin(second)


def _train(child: Child, back_translated: Pairs | None) -> Training:
    recipe = child.recipe
    match recipe.method:
        case "scratch":
            tuning = child.fine_tuning("scratch", back_translated)
            return with_language_models(tuning, child.task, recipe, child.corpus)
        case "tl" | "tm":
            return child.anchored(child.fine_tuning("child", back_translated))
        case "consist":
            return child.anchored(
                taught(child, child.fine_tuning("child", back_translated), recipe.consist_weight)
            )
        case "tsft":
            step1 = _tsft_step1(child)
            return child.anchored(_tsft_step2(child, step1, back_translated)) if recipe.step2 else step1


def _tsft_step1(child: Child) -> Training:
    recipe = child.recipe
    check_freeze_depth(recipe, child.size, ("recipe",))
    # The paper freezes 4 of 6 layers.
    depth = round(child.size.decoder_layers * 2 / 3) if recipe.freeze_depth is None else recipe.freeze_depth
    step1 = replace(
        child.training("step1", [Share(child.corpus.train, 1.0)]),
        label=f"{child.label} step 1 l={depth}",
        terms=(),
        frozen=Frozen(depth, recipe.freeze_embeddings),
    )
    return taught(child, step1, 1.0)


def _tsft_step2(child: Child, step1: Training, back_translated: Pairs | None) -> Training:
    recipe, step2 = child.recipe, child.fine_tuning("step2", back_translated)
    distillation = EncoderDistillation(step1, recipe.distill_weight, recipe.temperature)
    return replace(
        step2,
        label=f"{child.label} step 2",
        start=Start((step1,)),
        terms=(*step2.terms, distillation) if recipe.distill_weight else step2.terms,
    )


def _back_translated(child: Child) -> Pairs:
    """From the second round on, the reverse child learns from the previous round's child in turn."""
    task, recipe = child.task, child.recipe
    lines = recipe.back_translation_lines or _BACK_TRANSLATED_LINES_PER_PAIR * task.child.train.source.lines
    text, decoding = monolingual_text(task, "target", lines), Decoding(beam=recipe.back_translation_beam)
    reverse_child = Child(task.reversed(), _reverse_recipe(task, recipe), task.seed)
    source = translation(text, decoding, _train(reverse_child, None))
    for _ in range(recipe.back_translation_rounds - 1):
        forward = _train(
            replace(child, seed=task.seed), Pairs(transliterated(source, child.corpus.transliteration), text)
        )
        has_own = task.language("source") in task.monolingual or (
            task.parents and task.shared_side == "source"
        )
        sources = monolingual_text(task, "source", lines) if has_own else source
        source = translation(
            text, decoding, _train(reverse_child, Pairs(translation(sources, decoding, forward), sources))
        )
    return Pairs(transliterated(source, child.corpus.transliteration), text)


def _reverse_recipe(task: Task, recipe: Recipe) -> Recipe:
    """A pretrained parent that translates only one way is left out of it."""
    one_way = task.pretrained.keys() - task.pretrained_backwards.keys()
    lineage = recipe.reverse_lineage or (recipe.lineage if recipe.uses("lineage") else ())
    lineage = tuple(members for members in lineage if members[0].parent not in one_way)
    changes = {
        "method": "tm" if lineage else "scratch",
        "lineage": lineage,
        "language_models": "none",
        "ewc_strength": 0.0,
        "child_budget": 1.0,
        "replay": recipe.reverse_replay,
        "subword_dropout": 0.0,
        "self_consistency": 0.0,
        "child_training": recipe.child_training.model_copy(update=recipe.child_training.reverse.given()),
    }
    return recipe.model_copy(update=changes)


def _average(model: Training, others: list[Training]) -> Training:
    """A training of no steps, which starts from the mean of the models' weights."""
    if not others:
        return model
    if not all(can_average(model, other) for other in others):
        raise SettingError(
            ("recipe", "average_with"), "these recipes must share their parent and vocabularies."
        )
    return replace(
        model,
        label=f"average of {1 + len(others)} × {model.label}",
        role="average",
        mixture=model.mixture[:1],
        terms=(),
        schedule=replace(model.schedule, max_steps=0),
        start=Start((model, *others), averaged=True),
        frozen=Frozen(),
    )
