"""A saved model as MLflow's `pyfunc` flavour wants it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .translator import Translator


@dataclass(frozen=True)
class _Predictor:
    translator: Translator

    def predict(self, model_input: Any, params: Any = None) -> list[str]:
        """MLflow hands over a table of one column, whatever it was given."""
        return self.translator.translate(np.asarray(model_input, dtype=object).ravel().tolist())


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(Translator.load(path))
