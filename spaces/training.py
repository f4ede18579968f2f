"""The training blocks. What a block leaves unset, stages/defaults.py derives from the data and the model."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from .section import Count, Fraction, Section, Whole

SelectBy = Literal["loss", "bleu", "chrf"]
Decay = Literal["linear", "inverse_sqrt"]


class TrainingBlock(Section):
    max_steps: Whole | None = None
    max_epochs: PositiveFloat | None = None
    patience: Count | None = None
    valid_every: Count | None = None
    select_by: SelectBy | None = None
    average_checkpoints: Count | None = None
    batch_tokens: Annotated[int, Field(ge=8, strict=True)] | None = None
    learning_rate: PositiveFloat | None = None
    warmup_steps: Whole | None = None
    decay: Decay | None = None
    dropout: Fraction | None = None
    attention_dropout: Fraction | None = None
    activation_dropout: Fraction | None = None
    label_smoothing: Fraction | None = None
    weight_decay: NonNegativeFloat | None = None
    clip_norm: NonNegativeFloat | None = None
    workers: Count | None = None
    gpu_share: Annotated[float, Field(ge=0.01, le=1)] | None = None
    cores: Count | None = None
    checkpoint_seconds: PositiveFloat | None = None

    def given(self) -> dict[str, Any]:
        return self.model_dump(include=set(TrainingBlock.model_fields), exclude_none=True)


class ParentTraining(TrainingBlock):
    later_rounds: TrainingBlock = TrainingBlock()
    reverse: TrainingBlock = TrainingBlock()
    language_model: TrainingBlock = TrainingBlock()


class ChildTraining(TrainingBlock):
    step1: TrainingBlock = TrainingBlock()
    step2: TrainingBlock = TrainingBlock()
    scratch: TrainingBlock = TrainingBlock()
    reverse: TrainingBlock = TrainingBlock()
