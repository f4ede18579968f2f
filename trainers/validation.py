"""Scoring a model in training, on its validation set."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor

from ..model.fusion import fusion_of, in_force
from ..model.hardware import Kernels
from ..model.lanes import in_lanes
from ..model.rows import by_length, padded
from ..model.saved import Model
from ..model.transformer import Rows, Transformer
from ..model.translator import Translator
from ..scoring.metrics import Scorer
from ..spaces.study import Decoding
from ..stages.kinds import CrossEntropy, LanguageModelling, Pairs, Training
from ..stages.store import Store
from .batches import SOURCE, TARGET
from .objective import Objective

_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


class HeldOut:
    """Pairs that a model is measured on, by the plain log-likelihood of its own task."""

    def __init__(self, model: Model, sets: Sequence[Pairs], store: Store) -> None:
        self.sources = [line for pairs in sets for line in store.lines(pairs.source)]
        self.references = [line for pairs in sets for line in store.lines(pairs.target)]
        shape = model.network.shape
        self.device = model.network.target_embedding.device
        self._ids = {TARGET: model.target.encode(self.references)}
        if shape.encoder_layers and shape.decoder_layers:
            self._ids[SOURCE] = model.source.encode(self.sources)
            self.objective = Objective([CrossEntropy(0.0)])
        elif shape.encoder_layers:
            self.objective = Objective([LanguageModelling("source", shape.encoder_layers, 0.0)])
        else:
            self.objective = Objective([LanguageModelling("target", shape.decoder_layers, 0.0)])
        self.target_tokens = sum(map(len, self._ids[TARGET]))

    def batches(self, most_tokens: int) -> Iterator[dict[str, Rows]]:
        lengths = [max(map(len, sides)) for sides in zip(*self._ids.values(), strict=True)]
        for batch in by_length(lengths, most_tokens):
            yield {
                name: padded([ids[index] for index in batch], self.device) for name, ids in self._ids.items()
            }


class Validation:
    """The loss for each target token, in training's precision, and greedy BLEU and chrF if they are needed.

    Trials that differ in a rate or a loss's weight start from the same model, which a worker scores once.
    """

    def __init__(
        self, stage: Training, model: Model, store: Store, kernels: Kernels, dtype: torch.dtype
    ) -> None:
        # Its text has been transliterated already.
        self._model, self._held_out = replace(model, transliteration=None), HeldOut(model, stage.valid, store)
        self._batches = list(self._held_out.batches(_BATCH_TOKENS[self._held_out.device.type]))
        self._dtype = dtype
        # Triton's kernels would have to be compiled again, for these shapes.
        self._kernels: Kernels = "numba" if kernels == "numba" else "torch"
        decodes = stage.schedule.select_by != "loss"
        self._scorer = Scorer(self._held_out.references, model.languages[1]) if decodes else None
        limits = (model.longest_source, model.length_ratio) if decodes else None
        vocabularies = stage.source_vocabulary.key, stage.target_vocabulary.key
        texts = tuple(text.key for pairs in stage.valid for text in (pairs.source, pairs.target))
        self._task = model.network.shape, model.languages, vocabularies, texts, limits, dtype

    def __call__(self, network: Transformer) -> dict[str, float]:
        sums = torch.stack([weight.sum(-1).sum(dtype=torch.float64) for weight in network.parameters()])
        scores = _scores_so_far(self._task, tuple(sums.tolist()))
        if not scores:
            scores |= self._scores(network)
        return dict(scores)

    def _loss(self, network: Transformer) -> float:
        held_out = self._held_out

        @torch.no_grad()
        def of_batch(batch: dict[str, Rows]) -> Tensor:
            with in_force(fusion_of(self._kernels, held_out.device)):
                return held_out.objective(network, batch, 1 / held_out.target_tokens)

        return float(torch.stack(in_lanes(of_batch, self._batches, held_out.device)).sum())

    def _scores(self, network: Transformer) -> dict[str, float]:
        held_out = self._held_out
        scores = {"loss": self._loss(network.in_dtype(self._dtype))}
        if self._scorer:
            hypotheses = Translator([replace(self._model, network=network)], Decoding(beam=1)).translate(
                held_out.sources
            )
            scores |= {name: score.value for name, score in self._scorer(hypotheses).items()}
        return scores


@lru_cache(maxsize=1024)
def _scores_so_far(task: Hashable, weight_sums: tuple[float, ...]) -> dict[str, float]:
    """Empty the first time, for the caller to fill."""
    return {}
