"""Where a study with no parents can get some. Nothing here uses the network."""

from ..corpus.languages import base_language


def advice_on_parents(source: str, target: str) -> str:
    source, target = base_language(source), base_language(target)
    own = f"Helsinki-NLP/opus-mt-{source}-{target}"
    group = {target: "opus-mt-mul-en", source: "opus-mt-en-mul"}.get("en")
    models = {own: "small, and made for this pair, if the Hugging Face Hub has it"}
    if group:
        models[f"Helsinki-NLP/{group}"] = "small, for over 100 languages"
    models["facebook/m2m100_418M"] = "larger, for 100 languages"
    models["facebook/nllb-200-distilled-600M"] = "larger, for 200 languages; non-commercial use only"
    small, shared, direction = (target, source, ", source: en") if source == "en" else (source, target, "")
    return "\n".join(
        [
            "With no parents, the model starts from nothing, which suits few small corpora.",
            "To start from a pretrained model, add:",
            f"  parents: {{opus: {{model: {f'Helsinki-NLP/{group}' if group else own}}}}}",
            "Models to try:",
            *(f"  {name}: {about}" for name, about in models.items()),
            f"Or add a large corpus between {shared} and a language related to {small}:",
            f"  parents: {{LANGUAGE: {{train: FILE{direction}}}}}",
            "OPUS (https://opus.nlpl.eu) and Tatoeba (https://tatoeba.org/downloads) have such corpora.",
        ]
    )
