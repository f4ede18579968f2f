"""Writing files so that a crash leaves the old content or the new, never half."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

from ..spaces.errors import InputError

FORMAT = 1


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, encode_json(content))


def read_json(path: Path) -> dict[str, Any]:
    """Raises ValueError if the file is damaged."""
    return decode_json(path.read_bytes(), path)


def encode_json(content: dict[str, Any]) -> bytes:
    text = json.dumps({"format": FORMAT, **content}, indent=1, ensure_ascii=False, allow_nan=False)
    return f"{text}\n".encode()


def decode_json(encoded: bytes, path: Path | str) -> dict[str, Any]:
    content = json.loads(encoded)
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise ValueError(f"{path} has no format version")
    if content.pop("format") > FORMAT:
        raise InputError(f"{path} was written by a later release of Forebear. Upgrade to open it.")
    return content


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
