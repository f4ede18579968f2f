"""The Transformer, its decoding and its saved form."""

from .translator import Translator

__all__ = ["Translator"]
