"""BERTScore F1, times 100, rescaled by bert-score's baseline where it has one for the model."""

import contextlib
import io
import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..spaces.errors import InputError
from .metrics import Score


class UnavailableError(InputError):
    """The model could not be downloaded."""


def default_model(language: str) -> str:
    from bert_score.utils import lang2model

    return str(lang2model[_two_letters(language)])


def fetch(model: str) -> None:
    """Put the model in the local cache, so that a study learns at its start whether it can be had."""
    _scorer(model, "")


def sentence_f1(
    hypotheses: Sequence[str], references: Sequence[str], model: str, language: str
) -> list[float]:
    # It prints a warning for each empty line.
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        _, _, f1 = _scorer(model, _two_letters(language)).score(list(hypotheses), list(references))
    return list(f1.tolist())


def bertscore(hypotheses: Sequence[str], references: Sequence[str], model: str, language: str) -> Score:
    each = sentence_f1(hypotheses, references, model, language)
    return Score(100 * sum(each) / len(each), _scorer(model, _two_letters(language)).hash)


def _two_letters(language: str) -> str:
    import langcodes

    code = re.split("[-_@]", language.lower())[0]
    return langcodes.standardize_tag(code, macro=True) if langcodes.tag_is_valid(code) else code


@lru_cache(maxsize=1)
def _scorer(model: str, language: str) -> Any:
    import bert_score
    import transformers
    from bert_score.utils import model2layers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # bert-score's tables know `FacebookAI/roberta-base` by its former name, `roberta-base`.
    known = next((name for name in (model, Path(model).name) if name in model2layers), None)
    if known is None:
        raise InputError(
            f"bert-score doesn't know which layer of {model!r} to use. Choose a model from its list."
        )
    baseline = Path(bert_score.__file__).parent / "rescale_baseline" / language / f"{known}.tsv"
    try:
        scorer = bert_score.BERTScorer(
            model_type=model,
            num_layers=model2layers[known],
            lang=language,
            rescale_with_baseline=bool(language) and baseline.is_file(),
        )
        # Transformers 5 ignores the `add_prefix_space` that bert-score passes with each sentence, which
        # silently changes RoBERTa's scores, and has lost the method that bert-score calls for an empty one.
        spaced = isinstance(scorer._tokenizer, transformers.RobertaTokenizer | transformers.GPT2Tokenizer)
        tokeniser: Any = (
            transformers.AutoTokenizer.from_pretrained(model, add_prefix_space=True)
            if spaced
            else scorer._tokenizer
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise UnavailableError(
            f"Can't load the BERTScore model {model}: {str(error).splitlines()[0]}"
        ) from None
    tokeniser.build_inputs_with_special_tokens = lambda ids: tokeniser.encode("")
    scorer._tokenizer, scorer.baseline_path = tokeniser, str(baseline)
    return scorer
