"""The store: an immutable folder for each stage's key."""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..spaces.locations import address
from .files import decode_json, file_digest, flush, write_atomically, write_json
from .kinds import TEXT_FILE, Text, Training
from .stage import Stage, digest_of

MANIFEST = "manifest.json"
CHECKPOINTS, DRAFTS = "checkpoints", "drafts"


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

    def damaged_in(self, folder: Path) -> list[str]:
        """The files that the folder lacks, or has with another content."""
        return [name for name, digest in self.files.items() if _digest(folder / name) != digest]


class Store:
    """On a file system, which all nodes must share. `BucketStore` keeps the same in S3."""

    def __init__(self, place: Path) -> None:
        self.place = place

    @property
    def root(self) -> Path:
        """Where this machine finds the stages' folders."""
        return self.place

    def folder(self, stage: Stage) -> Path:
        return self.root / stage.key

    def address(self, stage: Stage) -> str:
        """The stage's folder, by a name that holds on every node."""
        return str(self.folder(stage))

    def manifest(self, key: str) -> Manifest | None:
        try:
            return Manifest(**self.read_json(f"{key}/{MANIFEST}"))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def facts(self, stage: Stage) -> dict[str, Any]:
        facts: dict[str, Any] = self.read_json(f"{stage.key}/{MANIFEST}")["facts"]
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

    def lacks_input(self, stage: Stage) -> bool:
        """Whether an input has been damaged or freed since the stage was planned."""
        return not all(map(self.has, stage.upstream))

    def checkpoint_name(self, stage: Stage) -> str:
        # An input that has been rebuilt differently leads to another name.
        return f"{CHECKPOINTS}/{digest_of([stage.key, self.input_digests(stage)])}"

    def free(self, stage: Stage) -> None:
        """Remove a stage's files and checkpoint. Its manifest stays, so its facts can still be read."""
        for name in self.sizes(stage.key).keys() - {f"{stage.key}/{MANIFEST}"}:
            self.remove(name)
        if isinstance(stage, Training):
            self.remove(self.checkpoint_name(stage))

    def read_json(self, name: str) -> dict[str, Any]:
        return decode_json(self.read(name), address(self.place / name))

    def read(self, name: str) -> bytes:
        return (self.place / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        write_atomically(self.place / name, content)

    def remove(self, name: str) -> None:
        (self.place / name).unlink(missing_ok=True)

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Of every file below a folder of the store, by its name in the store."""
        found = {}
        for path in (self.place / folder).rglob("*"):
            with suppress(FileNotFoundError):
                if path.is_file():
                    found[path.relative_to(self.place).as_posix()] = path.stat().st_size
        return found

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder to build in. It is removed unless it is published."""
        folder = self.root / DRAFTS / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, stage: Stage, draft: Path, facts: dict[str, Any]) -> None:
        """Move a draft into place. If another process got there first, its stage stands."""
        digests = {file.name: file_digest(file) for file in sorted(draft.iterdir())}
        inputs = self.input_digests(stage)
        self._place(stage, draft, Manifest(stage.kind, stage.label, stage.settings, digests, inputs, facts))

    def _place(self, stage: Stage, draft: Path, manifest: Manifest) -> None:
        for name in manifest.files:
            flush(draft / name)
        write_json(draft / MANIFEST, asdict(manifest))
        folder = self.folder(stage)
        if folder.exists() and not self.has(stage):
            self._discard(folder)
        move_unless_there(draft, folder)

    def _discard(self, folder: Path) -> None:
        """At one stroke, so that nobody finds half of it."""
        with self.draft() as bin_folder, suppress(FileNotFoundError):
            folder.rename(bin_folder / "discarded")

    def _intact(self, stage: Stage, manifest: Manifest) -> bool:
        return not manifest.damaged_in(self.folder(stage))

    def _current(self, manifest: Manifest, checked: set[tuple[str, str]]) -> bool:
        """An input that has been removed is no mismatch: what was made from it still stands."""
        for key, digest in manifest.inputs.items():
            if (key, digest) not in checked and (earlier := self._input_manifest(key, digest)):
                if earlier.digest != digest or not self._current(earlier, checked):
                    return False
                checked.add((key, digest))
        return True

    def _input_manifest(self, key: str, expected_digest: str) -> Manifest | None:
        return self.manifest(key)


def move_unless_there(draft: Path, folder: Path) -> None:
    try:
        draft.rename(folder)
    except OSError:
        if not folder.exists():
            raise


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _digest(path: Path) -> str | None:
    try:
        status = path.stat()
        return _digest_of_version(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except FileNotFoundError:
        return None


@lru_cache(maxsize=4096)
def _digest_of_version(path: Path, *_version: int) -> str:
    return file_digest(path)
