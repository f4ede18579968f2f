"""Checks of settings against each other, so that no mistake waits for a trial to find it."""

from .distributions import Choice
from .errors import KeyPath, SettingError
from .recipe import CHILD, Recipe
from .section import suggestion
from .space import Space
from .study import SIZES, ModelSize, StudyFile


def check_languages(file: StudyFile) -> None:
    if file.source == file.target:
        raise SettingError(("target",), "it equals `source`. Give the two sides different codes.")
    if CHILD in file.parents:
        raise SettingError(("parents", CHILD), "lineages use this name for the child. Rename the parent.")
    shared = ("source", "target").index(file.shared_side)
    for name in file.parents:
        languages = file.languages_of(name)
        if languages[shared] != (file.source, file.target)[shared] or languages[0] == languages[1]:
            raise SettingError(
                ("parents", name),
                f"it translates {languages[0]} to {languages[1]}, but the parents must all translate into "
                f"{file.target}, or all out of {file.source}. Set its `source` and `target`.",
            )
    for language in file.monolingual:
        if language not in (file.source, file.target):
            cure = suggestion(language, (file.source, file.target))
            raise SettingError(("monolingual", language), f"not one of the study's languages. {cure}")


def check_space(space: Space, file: StudyFile) -> None:
    if space.searched and file.seeds > 1:
        raise SettingError(
            ("seeds",), "it is for fixed recipes. A search reruns its best over `search.seeds`."
        )
    methods = space.searched.get("method")
    for settings in space.extremes():
        for method in methods.choice if isinstance(methods, Choice) else [settings["method"]]:
            _check_recipe(space.recipe(settings | {"method": method}), file, space.at)


def check_freeze_depth(recipe: Recipe, size: ModelSize, at: KeyPath) -> None:
    """A pretrained parent's size is known only once its files have been read."""
    if recipe.uses("freeze_depth") and (recipe.freeze_depth or 0) > size.decoder_layers:
        problem = f"the decoder has {size.decoder_layers} layers: freeze at most that many."
        raise SettingError((*at, "freeze_depth"), problem)


def _check_recipe(recipe: Recipe, file: StudyFile, at: KeyPath) -> None:
    def refuse(name: str, problem: str) -> None:
        if recipe.uses(name):
            raise SettingError((*at, name), problem)

    if not recipe.lineage:
        refuse("lineage", f"`{recipe.method}` needs a parent: list one under `parents` and here.")
    for name in ("lineage", "teacher", "reverse_lineage"):
        for place, members in enumerate(recipe.value(name)):
            for parent in (member.parent for member in members):
                if parent not in (*file.parents, CHILD, file.child_language):
                    refuse(name, f"{parent!r} is no parent. {suggestion(parent, file.parents)}")
                if parent in file.pretrained_parents and (place or len(members) > 1):
                    cure = "To search that, list it under `starts`, beside `orderings`."
                    refuse(name, f"{parent} is pretrained, so it must be the first round, alone. {cure}")
    for other in recipe.average_with:
        _check_recipe(other, file, (*at, "average_with"))
    if file.shared_side == "source":
        if recipe.method in ("consist", "tsft"):
            refuse("method", f"`{recipe.method}` needs parents that translate into {file.target}. Use `tm`.")
        if recipe.transliterate or any(m.transliterate for members in recipe.lineage for m in members):
            refuse("transliterate", "it changes source text, and these parents share their source already.")
    model = SIZES[recipe.model] if recipe.model else file.model
    is_pretrained = any(members[0].parent in file.pretrained_parents for members in recipe.lineage)
    if not is_pretrained:
        check_freeze_depth(recipe, model, at)
    if (recipe.language_model_depth or 0) > (most := min(model.encoder_layers, model.decoder_layers)):
        refuse("language_model_depth", f"the translator has {most} layers a side: use at most that many.")
    if recipe.regulariser == "language_model" and recipe.method != "scratch":
        refuse("regulariser", "`language_model` needs `method: scratch` with `language_models`.")
    if recipe.language_models != "none":
        if recipe.tied_embeddings:
            refuse("language_models", "each has its own embeddings: turn `tied_embeddings` off.")
        for side, language in (("source", file.source), ("target", file.target)):
            if recipe.language_models in (side, "both") and not file.has_text(side):
                refuse("language_models", f"add {language} text under `monolingual` to pre-train on.")
    if recipe.back_translation and not file.has_text("target"):
        refuse("back_translation", f"add {file.target} text under `monolingual` to translate back.")
