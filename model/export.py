"""Writing a model that Transformers or CTranslate2 loads with no Forebear code."""

import json
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import torch

from ..corpus import transliteration
from ..spaces.errors import InputError
from .export_ctranslate2 import to_ctranslate2
from .export_transformers import to_transformers
from .saved import Model


def export(folder: Path, file_format: str, out: Path) -> None:
    model = Model.load(folder, torch.device("cpu"))
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and isn't an empty folder. Choose another --out.")
    if not find_spec(file_format):
        raise InputError(f"This format needs its library: pip install {file_format}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".draft") as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        for side in ("source", "target"):
            (draft / f"{side}.spm").write_bytes(model.subwords(side).serialised)
        (to_transformers if file_format == "transformers" else to_ctranslate2)(model, draft)
        if model.transliteration:
            shutil.copyfile(transliteration.__file__, draft / "transliteration.py")
        (draft / "README.md").write_text(_card(model, file_format, draft), encoding="utf-8")
        draft.rename(out)


def _card(model: Model, file_format: str, folder: Path) -> str:
    """A model card whose example gives the greedy translations that Forebear does."""
    licences = sorted(set(model.licences.values()))
    metadata = {"pipeline_tag": "translation"} | ({"license": licences[0]} if len(licences) == 1 else {})
    text = ["---", *(f"{key}: {json.dumps(value)}" for key, value in metadata.items()), "---", ""]
    text += [f"# {' to '.join(model.languages)}", ""]
    for name, licence in model.licences.items():
        text += [f"It derives from {name}, whose licence ({licence}) applies to it.", ""]
    code = ['    lines = [unicodedata.normalize("NFC", line.strip()) for line in lines]']
    imports = ["import unicodedata"]
    if latin := model.transliteration:
        text += ["Its input must be transliterated, which needs `pip install uroman langcodes regex`.", ""]
        imports.append("from transliteration import Transliteration")
        code.append(f"    lines = map({latin!r}, lines)")
    if file_format == "transformers":
        decoder = 'AutoTokenizer.from_pretrained("target")' if (folder / "target").is_dir() else "tokeniser"
        imports += ["from transformers import AutoModelForSeq2SeqLM, AutoTokenizer", ""]
        imports += [
            'tokeniser = AutoTokenizer.from_pretrained(".")',
            'model = AutoModelForSeq2SeqLM.from_pretrained(".")',
        ]
        code += ['    ids = model.generate(**tokeniser(list(lines), return_tensors="pt", padding=True))']
        code += [f"    return {decoder}.batch_decode(ids, skip_special_tokens=True)"]
    else:
        pieces, tag = model.target.pieces, model.target.tag
        prefix = f", target_prefix=[[{pieces[tag]!r}]] * len(pieces), min_decoding_length=2" if tag else ""
        imports += ["import ctranslate2", "from sentencepiece import SentencePieceProcessor", ""]
        imports += [
            'source, target = SentencePieceProcessor("source.spm"), SentencePieceProcessor("target.spm")'
        ]
        imports += ['model = ctranslate2.Translator(".")']
        code += [
            f"    pieces = source.encode(list(lines), out_type=str, add_bos={model.source.tag is not None})"
        ]
        code += [f"    results = model.translate_batch(pieces, beam_size=1{prefix})"]
        code += ["    return target.decode([result.hypotheses[0] for result in results])"]
    example = ["```python", *imports, "", "def translate(lines):", *code, "```", ""]
    return "\n".join([*text, "In this folder:", "", *example])
