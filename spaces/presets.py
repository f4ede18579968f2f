"""Recipes, spaces and comparisons that a study file can pick by name. docs/methods.md describes each."""

from collections.abc import Mapping, Sequence
from typing import Any

from .auto import auto_guess, auto_space
from .errors import KeyPath, SettingError
from .nested import Settings
from .section import suggestion
from .study import StudyFile

_PAPER_SCHEDULE = {
    "max_epochs": 200,
    "decay": "inverse_sqrt",
    "dropout": 0.3,
    "attention_dropout": 0.1,
    "activation_dropout": 0.1,
    "select_by": "bleu",
    "clip_norm": 0,
}
_TSFT_TRAINING = {
    "parent_training": _PAPER_SCHEDULE
    | {"learning_rate": 1e-3, "warmup_steps": 10_000, "valid_every": 5000, "patience": 10},
    "child_training": _PAPER_SCHEDULE
    | {"learning_rate": 2e-4, "warmup_steps": 1000, "batch_tokens": 4000, "valid_every": 500},
}
_TSFT_STUDY = {"model": "base", "vocabulary_sizes": {"parent": 8000, "shared": 8000, "child": 8000}}
_TSFT_GRID = {
    "freeze_depth": {"int": [1, 6]},
    "distill_weight": {"choice": [2, 3, 4, 5]},
    "temperature": {"choice": [0.5, 1, 2, 3]},
}
_SCRATCH: Settings = {"method": "scratch"}
_SIDES = {"SRC": "source", "TGT": "target", "ALL": "both"}
_STRENGTHS = {"float": [1e-5, 1], "log": True}

STUDY_DEFAULTS: Mapping[str, Settings] = {
    "tsft_paper": _TSFT_STUDY,
    "tsft_grid": _TSFT_STUDY | {"search": {"sampler": "grid", "trials": 96, "metric": "bleu"}},
    "tsft_table": _TSFT_STUDY | {"bertscore": True, "search": {"metric": "bleu"}},
}
"""What a preset sets outside the recipe, unless the study file has the key."""


def default_settings(file: StudyFile) -> Settings:
    """Under every recipe: all the corpora in one round, after the first pretrained model."""
    lineage = [*file.pretrained_parents[:1], *filter(None, [file.corpus_parents])]
    return {"method": "tm", "lineage": lineage} if lineage else {"method": "scratch"}


def recipe_preset(name: str, file: StudyFile, at: KeyPath) -> Settings:
    every, first = file.corpus_parents, list(file.parents)[:1]
    tsft = {"method": "tsft", "lineage": first, **_TSFT_TRAINING}
    mrtl = {"method": "tm", "lineage": every, "transliterate": True}
    presets: Mapping[str, Settings] = {
        "auto": auto_space(file),
        "auto_guess": auto_guess(file),
        "tsft_paper": tsft,
        "tsft_grid": tsft | _TSFT_GRID,
        "mrtl_paper": mrtl,
        "mrtl_grid": mrtl
        | {"lineage": {"orderings": every, "max_rounds": 4}, "transliterate": {"choice": [False, True]}},
        "ewc_paper": _pretrained("TGT", "EWC"),
        "ewc_grid": _SCRATCH
        | {
            "language_models": {"choice": list(_SIDES.values())},
            "regulariser": {"choice": ["ewc", "l2", "language_model"]},
            "encoder_strength": _STRENGTHS,
            "decoder_strength": _STRENGTHS,
        },
    }
    return _pick(name, presets, at)


def comparison_preset(name: str, parents: Sequence[str], at: KeyPath) -> Mapping[str, Settings]:
    every, first = list(parents), list(parents[:1])
    methods = {
        method: {"method": method, "lineage": first} for method in ("scratch", "tl", "tm", "consist", "tsft")
    }
    tsft = methods["tsft"]
    presets: Mapping[str, Mapping[str, Settings]] = {
        "tsft_methods": methods | {"step 1 alone": tsft | {"step2": False}},
        "tsft_table": {method: recipe | _TSFT_TRAINING for method, recipe in methods.items()},
        "tsft_ablations": {
            "tsft": tsft,
            "no freezing": tsft | {"freeze_depth": 0},
            "no distillation": tsft | {"distill_weight": 0},
            "no step 2": tsft | {"step2": False},
            "neither step 2 nor freezing": tsft | {"step2": False, "freeze_depth": 0},
        },
        "each_parent": _lineages({parent: [parent] for parent in parents}),
        "rounds": _lineages(
            {">".join(every[:n]): every[:n] for n in range(1, len(every) + 1)} | {"many-to-one": [every]}
        ),
        "transliteration": {
            f"{parent}{', transliterated' * latin}": {"lineage": [parent], "transliterate": latin}
            for parent in parents
            for latin in (False, True)
        },
        "mrtl_family": _lineages({"hu": ["hu"], "tr": [{"parent": "tr", "max_pairs": 4_100_000}]}),
        "mrtl_domain": _lineages({"ur": ["ur"], "fa": [{"parent": "fa", "max_pairs": 78_000}]}),
        "mrtl_size": _lineages({"fi": ["fi"], "hu": ["hu"]}),
        "mrtl_table": _mrtl_table(),
        "ewc_table": {"baseline": _SCRATCH, "back-translation": _SCRATCH | {"back_translation": True}}
        | {
            f"{side} {kind}": _pretrained(side, kind)
            for side in _SIDES
            for kind in ("alone", "LM", "EWC", "L2")
        },
    }
    return dict(_pick(name, presets, at))


def _pick(name: str, presets: Mapping[str, Any], at: KeyPath) -> Settings:
    if name not in presets:
        raise SettingError(at, f"no preset is called {name!r}. {suggestion(name, presets)}")
    return dict(presets[name])


def _lineages(named: Mapping[str, object]) -> dict[str, Settings]:
    return {"scratch": _SCRATCH} | {name: {"lineage": lineage} for name, lineage in named.items()}


def _mrtl_table() -> dict[str, Settings]:
    less_tr, latin_ar = {"parent": "tr", "max_pairs": 2_400_000}, {"parent": "ar", "transliterate": True}
    return _lineages(
        {
            "many-to-one": [["tr", "fi", "hu", latin_ar, "child"]],
            "tr": ["tr"],
            "tr>tr": ["tr", less_tr],
            "tr>tr>fi": ["tr", less_tr, "fi"],
            "tr>tr>fi>hu": ["tr", less_tr, "fi", "hu"],
            "ar>tr>hu>fi": [latin_ar, "tr", "hu", "fi"],
            "tr>ar>hu>fi": ["tr", latin_ar, "hu", "fi"],
        }
    )


def _pretrained(side: str, kind: str) -> Settings:
    """The paper gives no usable strengths. These did best on validation data: see docs/results.md."""
    regularisers: Mapping[str, Settings] = {
        "alone": {},
        "LM": {"regulariser": "language_model"},
        "EWC": {"regulariser": "ewc", "ewc_strength": 0.003},
        "L2": {"regulariser": "l2", "ewc_strength": 0.0001},
    }
    return _SCRATCH | {"language_models": _SIDES[side]} | regularisers[kind]
