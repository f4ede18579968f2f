"""The study file's keys about hardware."""

from typing import Literal

from pydantic import NonNegativeFloat

from .section import Count, Section


class Resources(Section):
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    stages_per_gpu: Count | None = None
    spare_gigabytes: NonNegativeFloat = 4.0
