"""A model with its vocabularies, and the folder that holds one. Loading never unpickles."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from ..corpus.subwords import Subwords
from ..corpus.transliteration import Transliteration
from ..spaces.errors import InputError
from ..stages.files import read_json, write_json
from ..stages.kinds import MODEL_FILE
from .architecture import Architecture
from .transformer import Transformer, Weights

WEIGHTS_FILE = "weights.safetensors"
_SUBWORDS_FILES = ("source.model", "target.model")


@dataclass(frozen=True)
class Model:
    network: Transformer
    source: Subwords
    target: Subwords
    languages: tuple[str, str]
    transliteration: Transliteration | None = None
    longest_source: int = 256
    """In pieces. Longer input is split."""
    length_ratio: float = 1.0
    """Target pieces for each source piece in training, which bounds the length of a translation."""
    licences: Mapping[str, str] = field(default_factory=dict)
    """Of the pretrained models that had any part in making it, by their names."""

    def subwords(self, side: str) -> Subwords:
        return self.source if side == "source" else self.target

    def save(self, folder: Path) -> None:
        save_weights(self.network.state_dict(), folder / WEIGHTS_FILE)
        for name, subwords in zip(_SUBWORDS_FILES, (self.source, self.target), strict=True):
            (folder / name).write_bytes(subwords.serialised)
        config = {
            "architecture": asdict(self.network.shape),
            "languages": self.languages,
            "transliteration": asdict(self.transliteration) if self.transliteration else None,
            "longest_source": self.longest_source,
            "length_ratio": self.length_ratio,
            "licences": dict(self.licences),
        }
        write_json(folder / MODEL_FILE, config)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Model":
        if not (folder / MODEL_FILE).is_file():
            raise InputError(
                f"{folder} is no model: it has no {MODEL_FILE}. A study's winner is in DIR/best."
            )
        try:
            config = read_json(folder / MODEL_FILE)
            weights = load_file(folder / WEIGHTS_FILE, device=str(device))
            source, target = (Subwords.load(folder / name) for name in _SUBWORDS_FILES)
            return cls(
                Transformer.from_weights(Architecture(**config["architecture"]), weights),
                source,
                target,
                tuple(config["languages"]),
                Transliteration(**config["transliteration"]) if config["transliteration"] else None,
                config["longest_source"],
                config["length_ratio"],
                config.get("licences", {}),
            )
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The model in {folder} is damaged ({error}). Run its study again.") from None


def save_weights(weights: Weights, path: Path) -> None:
    # The copies are apart in memory, which safetensors requires and views of one buffer are not.
    path.write_bytes(save({name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}))
