"""The store: an immutable folder for each stage's key."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from .files import file_digest, flush, read_json, write_json
from .kinds import TEXT_FILE, Text
from .stage import Stage, digest_of

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    kind: str
    label: str
    settings: dict[str, Any]
    files: dict[str, str]
    inputs: dict[str, str]
    facts: dict[str, Any]
    """What the stage found out: curves, scores, timings."""

    @property
    def digest(self) -> str:
        return digest_of(self.files)


@dataclass(frozen=True)
class Store:
    root: Path

    def folder(self, stage: Stage) -> Path:
        return self.root / stage.key

    def manifest(self, key: str) -> Manifest | None:
        try:
            return Manifest(**read_json(self.root / key / MANIFEST))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def facts(self, stage: Stage) -> dict[str, Any]:
        facts: dict[str, Any] = read_json(self.folder(stage) / MANIFEST)["facts"]
        return facts

    def input_digests(self, stage: Stage) -> dict[str, str]:
        return {each.key: manifest.digest for each in stage.upstream if (manifest := self.manifest(each.key))}

    def lines(self, text: Text) -> Iterator[str]:
        with (self.folder(text) / TEXT_FILE).open(encoding="utf-8", newline="\n") as file:
            yield from (line[:-1] for line in file)

    def has(self, stage: Stage) -> bool:
        """Whether the stage is complete, undamaged, and made from the inputs that the store now holds."""
        manifest = self.manifest(stage.key)
        return manifest is not None and self._intact(stage, manifest) and self._current(manifest, set())

    def missing(self, goals: Iterable[Stage]) -> list[Stage]:
        """What must be built for these goals, upstream first."""
        seen: set[Stage] = set()
        ordered: list[Stage] = []

        def visit(stage: Stage) -> None:
            if stage not in seen:
                seen.add(stage)
                if not self.has(stage):
                    for earlier in stage.upstream:
                        visit(earlier)
                    ordered.append(stage)

        for goal in goals:
            visit(goal)
        return ordered

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder to build in. It is removed unless it is published."""
        folder = self.root / "drafts" / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, stage: Stage, draft: Path, facts: dict[str, Any]) -> None:
        """Move a draft into place. If another process got there first, its stage stands."""
        files = sorted(draft.iterdir())
        for file in files:
            flush(file)
        digests = {file.name: file_digest(file) for file in files}
        manifest = Manifest(
            stage.kind, stage.label, stage.settings, digests, self.input_digests(stage), facts
        )
        write_json(draft / MANIFEST, asdict(manifest))
        folder = self.folder(stage)
        if folder.exists() and not self.has(stage):
            with self.draft() as bin_folder, suppress(FileNotFoundError):
                folder.rename(bin_folder / "damaged")
        try:
            draft.rename(folder)
        except OSError:
            if not folder.exists():
                raise

    def _intact(self, stage: Stage, manifest: Manifest) -> bool:
        try:
            return all(_digest(self.folder(stage) / name) == want for name, want in manifest.files.items())
        except FileNotFoundError:
            return False

    def _current(self, manifest: Manifest, checked: set[str]) -> bool:
        """An input that has been removed is no mismatch: what was made from it still stands."""
        for key, digest in manifest.inputs.items():
            if earlier := self.manifest(key):
                if earlier.digest != digest or (key not in checked and not self._current(earlier, checked)):
                    return False
                checked.add(key)
        return True


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _digest(path: Path) -> str:
    status = path.stat()
    return _digest_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=4096)
def _digest_of_version(path: Path, *_version: int) -> str:
    return file_digest(path)
