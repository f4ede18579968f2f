"""Where a pretrained model's files are, and what they say of it. No weights are downloaded for this."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..spaces.errors import InputError
from ..spaces.study import ModelSize
from .files import file_digest, read_json
from .kinds import MODEL_FILE
from .stage import digest_of

_DESCRIBING = ["*.json", "*.spm", "*.model", "README.md"]
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_FAMILIES = ("marian", "m2m_100")


@dataclass(frozen=True)
class Origin:
    folder: Path
    revision: str | None
    """The hub's commit. A folder has none."""
    config: dict[str, Any]

    @classmethod
    def of(cls, place: str) -> "Origin":
        is_folder = Path(place).is_absolute()
        folder = Path(place) if is_folder else _download(place, None, _DESCRIBING)
        try:
            if (folder / MODEL_FILE).is_file():
                config = read_json(folder / MODEL_FILE)
            elif (config := json.loads((folder / "config.json").read_bytes())).get(
                "model_type"
            ) not in _FAMILIES:
                raise InputError(
                    f"{place} is a {config.get('model_type')} model. Name an OPUS-MT, M2M100 or NLLB one."
                )
        except (OSError, ValueError):
            raise InputError(
                f"{place} is no model: it has no readable config.json or {MODEL_FILE}."
            ) from None
        if is_folder and not any(any(folder.glob(pattern)) for pattern in _WEIGHTS):
            raise InputError(f"{place} has no weights: neither {' nor '.join(_WEIGHTS)}.")
        return cls(folder, None if is_folder else folder.name, config)

    @property
    def is_ours(self) -> bool:
        return "architecture" in self.config

    @property
    def is_multilingual(self) -> bool:
        """It tags both sides, and so translates both ways."""
        return self.config.get("model_type") == "m2m_100"

    def digest(self) -> str:
        patterns = ("config.json", MODEL_FILE, *_WEIGHTS)
        files = sorted(file for pattern in patterns for file in self.folder.glob(pattern))
        return self.revision or digest_of(list(map(file_digest, files)))

    def size(self) -> ModelSize:
        config = self.config
        if self.is_ours:
            return ModelSize(**{name: config["architecture"][name] for name in ModelSize.model_fields})
        if any(
            config[f"encoder_{name}"] != config[f"decoder_{name}"] for name in ("ffn_dim", "attention_heads")
        ):
            raise InputError(
                "its encoder and decoder differ in heads or width, which Forebear's model can't hold."
            )
        return ModelSize(
            encoder_layers=config["encoder_layers"],
            decoder_layers=config["decoder_layers"],
            width=config["d_model"],
            feed_forward=config["encoder_ffn_dim"],
            heads=config["encoder_attention_heads"],
        )

    def licences(self, name: str) -> dict[str, str]:
        """From its model card. One of ours has those of the models that it came from."""
        if self.is_ours:
            return dict(self.config.get("licences", {}))
        from huggingface_hub import metadata_load

        card = self.folder / "README.md"
        licence = ((metadata_load(card) if card.is_file() else None) or {}).get("license") or "unknown"
        return {name: ", ".join(licence) if isinstance(licence, list) else str(licence)}


def with_weights(place: str, revision: str | None) -> Path:
    if revision is None:
        return Path(place)
    for pattern in _WEIGHTS:
        if any((folder := _download(place, revision, [*_DESCRIBING, pattern])).glob(pattern)):
            return folder
    raise InputError(f"{place} has no PyTorch weights on the hub.")


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    # The hub's errors, and those of the HTTP client under it, share no narrower base.
    except Exception as error:
        raise InputError(
            f"{name} is no folder, and the Hugging Face hub didn't give it ({type(error).__name__}). "
            "Check the name and the connection, or download the model and name its folder."
        ) from None
