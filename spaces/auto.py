"""The space that a study searches if it names no recipe. docs/results.md has the evidence for it."""

from typing import Any

from .nested import Settings
from .study import StudyFile


def auto_space(file: StudyFile) -> Settings:
    """Steps and batches follow the data. The sampler fits the model and the budgets to the time."""
    corpora, pretrained = file.corpus_parents, file.pretrained_parents
    space: Settings = {
        "method": "tm" if file.parents else "scratch",
        "child_budget": _first_of(2, 0.25, 1, 4),
        "subword_dropout": _first_of(0.1, 0),
        "self_consistency": _first_of(0, 1),
        "child_training.dropout": {"float": [0.05, 0.3], "first": 0.1 if file.parents else 0.2},
    }
    if file.parents:
        space["lineage"] = {"orderings": corpora, "starts": pretrained, "max_rounds": 2, "joint": True}
    if pretrained and not corpora:
        space["child_training.learning_rate"] = {"float": [2e-5, 3e-4], "log": True, "first": 1e-4}
    elif "model" not in file.model_fields_set:
        space["model"] = _first_of("small", "tiny")
    if corpora:
        space |= {
            "parent_budget": _first_of(1, 0.1, 0.3, 2),
            "round_replay": _first_of(0.3, 0),
            "vocabulary": "parent_like",
            "new_rows": "composed",
            "replay": {"float": [0, 0.7], "first": 0.3 if file.has_text("target") else 0.5},
        }
        if file.shared_side == "target":
            space["transliterate"] = _first_of(False, True)
    if file.has_text("target"):
        space |= {
            "back_translation": _first_of(True, False),
            "back_translation_lines": _first_of(50_000, 100_000, 200_000),
            "back_translation_share": {"float": [0.3, 0.8], "first": 0.6},
            "back_translation_beam": _first_of(1, 5),
            "back_translation_mark": True,
            "reverse_replay": 0.5,
        }
    return space


def auto_guess(file: StudyFile) -> Settings:
    """Its first guesses as one recipe. The lineage is left to its default, which has every corpus."""
    return {
        name: value["first"] if isinstance(value, dict) else value
        for name, value in auto_space(file).items()
        if name != "lineage"
    }


def _first_of(*values: Any) -> Settings:
    return {"choice": list(values), "first": values[0]}
