"""Language-model pre-training, as in the EWC paper."""

from dataclasses import replace

from ..spaces.recipe import Recipe
from ..spaces.study import Side
from .blocks import anchor, encoded, sample, transliterated
from .defaults import estimated_tokens, schedule_for
from .kinds import LanguageModelling, Pairs, Part, Start, Term, Text, Training, Vocabulary
from .lineage import Used
from .task import Task


def pretrained_sides(recipe: Recipe) -> tuple[Side, ...]:
    if not recipe.uses("language_models") or recipe.language_models == "none":
        return ()
    return ("source", "target") if recipe.language_models == "both" else (recipe.language_models,)


def monolingual_text(task: Task, side: Side, lines: int | None = None) -> Text:
    """The user's text in that side's language, or else the parents' shared side."""
    if text := task.monolingual.get(task.language(side)):
        return sample([text], lines)
    texts = (parent.train.side(side) for parent in task.parents.values())
    return sample(sorted(texts, key=lambda text: text.key), lines)


def pretraining_text(task: Task, child: Used, side: Side) -> Text:
    return transliterated(monolingual_text(task, side), child.transliteration if side == "source" else None)


def with_language_models(training: Training, task: Task, recipe: Recipe, child: Used) -> Training:
    """Start a training from a language model for each pre-trained side, and regularise it towards them."""
    models: list[Training] = []
    terms: list[Term] = []
    for side in pretrained_sides(recipe):
        model = _plan_language_model(task, recipe, child, side, training.vocabulary(side))
        models.append(model)
        if recipe.regulariser == "language_model":
            (objective,) = model.terms
            assert isinstance(objective, LanguageModelling)
            terms.append(
                replace(objective, weight=recipe.language_model_weight, text=model.mixture[0].target)
            )
        else:
            own = recipe.encoder_strength if side == "source" else recipe.decoder_strength
            terms += anchor(
                model, recipe.ewc_strength if own is None else own, weighted=recipe.regulariser == "ewc"
            )
    return replace(training, start=Start(tuple(models)), terms=(*training.terms, *terms))


def _plan_language_model(
    task: Task, recipe: Recipe, child: Used, side: Side, vocabulary: Vocabulary
) -> Training:
    text, valid = pretraining_text(task, child, side), child.valid.side(side)
    layers = recipe.language_model_depth or min(task.size.encoder_layers, task.size.decoder_layers)
    schedule = schedule_for("language_model", recipe, task.size, estimated_tokens(text))
    return Training(
        label=f"language model {task.language(side)}",
        role="language_model",
        size=task.size.model_copy(update={"encoder_layers": layers, "decoder_layers": layers}),
        languages=(task.language(side), task.language(side)),
        source_vocabulary=vocabulary,
        target_vocabulary=vocabulary,
        mixture=(Part(target=encoded(text, vocabulary)),),
        valid=(Pairs(valid, valid),),
        terms=(LanguageModelling(side, layers, schedule.label_smoothing),),
        schedule=replace(schedule, select_by="loss"),
        seed=task.seed,
        language_model=side,
    )
