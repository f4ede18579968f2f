"""What a stage will cost, from its description alone."""

from ..spaces.study import ModelSize
from .defaults import estimated_tokens
from .kinds import (
    EncoderDistillation,
    LanguageModelling,
    OutputDivergence,
    SelfConsistency,
    Training,
    Translation,
)
from .stage import Stage

_USUAL_PIECES = 4000
# Decoding runs at about half of training's rate, so its operations count double.
_DECODING_SLOWER = 2
FLOPS_A_CORE, FLOPS_A_GPU = 2e11, 5e13
"""What training a small model sustains on the hardware of docs/performance.md, to give a cost in minutes."""


def target_tokens(stage: Training) -> int:
    """The most that the stage trains on: patience may stop it sooner."""
    schedule, first = stage.schedule, stage.mixture[0]
    limits = []
    if schedule.max_steps is not None:
        limits.append(schedule.max_steps * schedule.batch_tokens)
    if schedule.max_epochs is not None:
        limits.append(round(schedule.max_epochs * estimated_tokens(first.target.text) / first.share))
    return min(limits)


def flops(stage: Stage) -> float:
    """Of trainings and translations: beside them, the other stages cost little."""
    if isinstance(stage, Translation):
        parts = (_weights(model.size) for model in stage.models)
        weights = sum(
            encoder + stage.decoding.beam * (decoder + output) for _, encoder, decoder, output in parts
        )
        return float(_DECODING_SLOWER * 2 * weights * estimated_tokens(stage.text))
    if not isinstance(stage, Training):
        return 0.0
    layer, encoder, decoder, output = _weights(stage.size)
    translator = encoder + decoder + output
    # A weight costs 2 operations a token forwards and 4 backwards. Teachers only run forwards.
    per_token = 0 if stage.language_model else 6 * translator
    for term in stage.terms:
        if isinstance(term, OutputDivergence | EncoderDistillation):
            per_token += 2 * (translator if isinstance(term, OutputDivergence) else encoder)
        elif isinstance(term, LanguageModelling):
            per_token += 6 * (term.layers * layer + output)
    passes = 2 if any(isinstance(term, SelfConsistency) for term in stage.terms) else 1
    return float(passes * per_token * target_tokens(stage))


def _weights(size: ModelSize) -> tuple[int, int, int, int]:
    """Of a layer without cross-attention, the encoder, the decoder and the output projection."""
    layer = 4 * size.width**2 + 2 * size.width * size.feed_forward
    decoder = size.decoder_layers * (layer + 4 * size.width**2)
    return layer, size.encoder_layers * layer, decoder, _USUAL_PIECES * size.width
