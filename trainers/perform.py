"""Doing any stage whose upstream stages are in the store."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..model.importing import import_network
from ..model.rows import padded
from ..model.saved import Model, save_weights
from ..model.translator import Translator
from ..scoring.metrics import Scorer
from ..stages import kinds
from ..stages.events import reporting
from ..stages.origins import with_weights
from ..stages.stage import Stage
from ..stages.store import write_lines
from ..stages.vocabularies import learn_subwords
from .fisher import FISHER_FILE, diagonal_fisher
from .sentences import write_sentences
from .training import train
from .validation import HeldOut
from .workbench import Workbench


def perform(stage: Stage, bench: Workbench) -> None:
    """Every rank calls it; rank 0 publishes. A stage that raises publishes nothing."""
    started, cpu_started = time.perf_counter(), time.process_time()
    with bench.store.draft() as draft:
        facts = _make(stage, bench, draft)
        if bench.ranks.rank == 0:
            spent = {
                "seconds": time.perf_counter() - started,
                "cpu_seconds": time.process_time() - cpu_started,
            }
            bench.store.publish(stage, draft, facts | spent)


def _make(stage: Stage, bench: Workbench, draft: Path) -> dict[str, Any]:
    store = bench.store
    match stage:
        case kinds.Training():
            return train(stage, bench, draft)
        case kinds.Pretrained():
            _imported(stage, bench).save(draft)
        case kinds.Scores():
            return _scores(stage, bench)
        case kinds.Fisher():
            model = bench.model(stage.model)
            fisher = diagonal_fisher(model.network, HeldOut(model, stage.valid, store), bench.report)
            save_weights(fisher, draft / FISHER_FILE)
        case kinds.Representations():
            np.save(draft / kinds.VECTORS_FILE, _representations(stage, bench))
        case kinds.LearntVocabulary():
            (draft / kinds.SUBWORDS_FILE).write_bytes(
                learn_subwords(stage.texts, stage.size, store).serialised
            )
        case kinds.Encoded():
            copies = chain.from_iterable(store.lines(stage.text) for _ in range(stage.copies))
            lines = reporting(copies, stage.copies * stage.text.lines, bench.report, every=50_000)
            encode = partial(
                bench.subwords(stage.vocabulary).encode, dropout=stage.dropout, marked=stage.marked
            )
            write_sentences(lines, encode, draft)
        case kinds.Sample() | kinds.Transliterated() | kinds.Translation():
            write_lines(draft / kinds.TEXT_FILE, reporting(_lines(stage, bench), stage.lines, bench.report))
        case _:
            raise FileNotFoundError(f"{stage.label} has gone from the store. Run the same command again.")
    return {}


def _imported(stage: kinds.Pretrained, bench: Workbench) -> Model:
    folder, licences = with_weights(stage.place, stage.revision), dict(stage.licences)
    if (folder / kinds.MODEL_FILE).is_file():
        return replace(Model.load(folder, torch.device("cpu")), licences=licences)
    sides = (stage.source_vocabulary, stage.target_vocabulary)
    rows = (torch.from_numpy(np.load(bench.store.folder(side) / kinds.ROWS_FILE)) for side in sides)
    source, target = map(bench.subwords, sides)
    return Model(
        import_network(folder, stage.size, *rows), source, target, stage.languages, licences=licences
    )


def _lines(stage: kinds.Sample | kinds.Transliterated | kinds.Translation, bench: Workbench) -> Iterator[str]:
    match stage:
        case kinds.Sample():
            chosen = (
                np.random.default_rng(0).permutation(sum(text.lines for text in stage.texts)) < stage.size
            )
            return compress(chain.from_iterable(map(bench.store.lines, stage.texts)), chosen)
        case kinds.Transliterated():
            return map(stage.transliteration, bench.store.lines(stage.text))
        case kinds.Translation():
            translator = Translator([bench.model(model) for model in stage.models], stage.decoding)
            return translator.stream(bench.store.lines(stage.text))


def _representations(stage: kinds.Representations, bench: Workbench) -> NDArray[np.float32]:
    model = bench.model(stage.model)
    source, target = (
        padded(subwords.encode(list(islice(bench.store.lines(text), stage.sentences))), bench.device)
        for subwords, text in ((model.source, stage.pairs.source), (model.target, stage.pairs.target))
    )
    states = model.network.decode(target, model.network.encode(source), source)
    real = target.segments.unsqueeze(2)
    return ((states * real).sum(1) / real.sum(1)).cpu().numpy()


def _scores(stage: kinds.Scores, bench: Workbench) -> dict[str, Any]:
    hypotheses, references = (list(bench.store.lines(text)) for text in (stage.hypotheses, stage.references))
    scores = Scorer(references, stage.language)(hypotheses)
    if stage.bertscore_model:
        from ..scoring.bertscore import bertscore

        scores["bertscore"] = bertscore(hypotheses, references, stage.bertscore_model, stage.language)
    return {
        "scores": {name: score.value for name, score in scores.items()},
        "signatures": {name: score.signature for name, score in scores.items()},
    }
