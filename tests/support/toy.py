"""Toy languages that a very small model can learn, and studies on them."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from forebear.corpus.subwords import END
from forebear.model.architecture import Architecture
from forebear.model.transformer import Transformer
from forebear.spaces.loading import load_study
from forebear.stages.prepare import prepare
from forebear.stages.store import Store

SHARED = Path(__file__).parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real corpora aren't beside the checkout")
WORDS = 40


def lexicon(language):
    """`kid` has three quarters of its words from `aunt`. `far` and `en` are related to nothing."""
    draw = random.Random(language)
    letters = "абвгдежзик" if language == "far" else "abdefgiklmnoprstu"
    words = ["".join(draw.choices(letters, k=5)) for _ in range(WORDS)]
    return lexicon("aunt")[: WORDS * 3 // 4] + words[WORDS * 3 // 4 :] if language == "kid" else words


def write_corpus(prefix, language, pairs, seed):
    draw = random.Random(seed)
    meanings = [draw.sample(range(WORDS), draw.randint(3, 6)) for _ in range(pairs)]
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for side in (language, "en"):
        words = lexicon(side)
        Path(f"{prefix}.{side}").write_text("".join(" ".join(words[w] for w in m) + "\n" for m in meanings))


def write_study(folder, **changes):
    """JSON is YAML. A change to None removes the key."""
    if not (folder / "kid").exists():
        for language, sizes in {"kid": (60, 30, 30), "aunt": (1500, 20, 0), "far": (600, 20, 0)}.items():
            for split, pairs in zip(("train", "valid", "test"), sizes, strict=True):
                write_corpus(folder / language / split, language, pairs, f"{language} {split}")
    study = {
        "source": "kid",
        "target": "en",
        "data": {split: f"kid/{split}" for split in ("train", "valid", "test")},
        "parents": {name: {"train": f"{name}/train", "valid": f"{name}/valid"} for name in ("aunt", "far")},
        "model": {"encoder_layers": 1, "decoder_layers": 2, "width": 32, "feed_forward": 64, "heads": 2},
        "recipe": {"method": "tm", "lineage": ["aunt"]},
        "parent_training": {"max_steps": 10, "batch_tokens": 256, "valid_every": 10},
        "child_training": {"max_steps": 6, "batch_tokens": 128, "valid_every": 3},
        "decoding": {"beam": 2},
        "tracking": "none",
    } | changes
    path = folder / "study.yaml"
    path.write_text(json.dumps({key: value for key, value in study.items() if value is not None}, indent=1))
    return path


def prepared(folder, **changes):
    study = load_study(write_study(folder, **changes))
    store = Store(folder / "store")
    return study, store, prepare(study.file, store, folder / "out", lambda note: None, lambda event: None)


def forebear(*arguments, text="", **options):
    command = [Path(sys.executable).with_name("forebear"), *map(str, arguments)]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", **options)


def network(seed=0, **changes):
    """Random throughout: biases and norms too, so that a mistake with one shows."""
    sizes = {"encoder_layers": 2, "decoder_layers": 2, "width": 16, "feed_forward": 32, "heads": 2}
    model = Transformer.random(
        Architecture(**sizes | {"source_pieces": 50, "target_pieces": 64} | changes), seed
    )
    generator = torch.Generator().manual_seed(seed)
    for weight in model.parameters():
        weight += 0.1 * torch.randn(weight.shape, generator=generator)
    return model


def sentences(count, seed, pieces=50, longest=9):
    draw = random.Random(seed)
    return [[*draw.choices(range(4, pieces), k=draw.randint(1, longest)), END] for _ in range(count)]
