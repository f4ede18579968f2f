"""Scoring a model in training, on its validation set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from ..model.rows import by_length, padded
from ..model.saved import Model
from ..model.transformer import Rows, Transformer
from ..model.translator import Translator
from ..scoring.metrics import Scorer
from ..spaces.study import Decoding
from ..stages.kinds import CrossEntropy, LanguageModelling, Pairs
from ..stages.store import Store
from .batches import SOURCE, TARGET
from .objective import Objective

_BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}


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
    """The loss for each target token and, if they select the checkpoint, greedy BLEU and chrF."""

    def __init__(self, model: Model, held_out: HeldOut, *, decode: bool) -> None:
        # Its text has been transliterated already.
        self._model, self._held_out = replace(model, transliteration=None), held_out
        self._batches = list(held_out.batches(_BATCH_TOKENS[held_out.device.type]))
        self._scorer = Scorer(held_out.references, model.languages[1]) if decode else None

    @torch.no_grad()
    def __call__(self, network: Transformer) -> dict[str, float]:
        held_out = self._held_out
        losses = [held_out.objective(network, batch, 1 / held_out.target_tokens) for batch in self._batches]
        scores = {"loss": float(torch.stack(losses).sum())}
        if self._scorer:
            hypotheses = Translator([replace(self._model, network=network)], Decoding(beam=1)).translate(
                held_out.sources
            )
            scores |= {name: score.value for name, score in self._scorer(hypotheses).items()}
        return scores
