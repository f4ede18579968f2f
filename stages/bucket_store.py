"""A store in S3, with a cache on each machine of the stages that were used there.

S3 can't rename. So a stage's files go to KEY/DIGEST/, where two writers can't mix theirs, and the manifest
goes last, in a write that only the first wins.
"""

import os
import threading
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from ..spaces.errors import InputError
from ..spaces.locations import address, is_remote
from . import bucket
from .files import encode_json
from .stage import Stage, digest_of
from .store import MANIFEST, Manifest, Store, move_unless_there

_ETAGS = "etags"
_SECONDS_REMEMBERED = 60


def open_store(place: Path) -> Store:
    return BucketStore(place) if is_remote(place) else Store(place)


class BucketStore(Store):
    def __init__(self, place: Path) -> None:
        super().__init__(place)
        self._remembered: dict[str, Manifest] = {}
        self._forgotten = time.monotonic()

    def __reduce__(self) -> tuple[type[Store], tuple[Path]]:
        return BucketStore, (self.place,)

    @property
    def root(self) -> Path:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return caches.absolute() / "forebear" / digest_of(address(self.place))

    def folder(self, stage: Stage) -> Path:
        """A checked copy. An object that turns out damaged is removed, so the stage is built again."""
        version, manifest = self._version(stage)
        folder = self._cached(version)
        if folder.exists() and not manifest.damaged_in(folder):
            return folder
        with self.draft() as draft:
            bucket.download_all(self.place / version, list(manifest.files), draft)
            for name in manifest.damaged_in(draft):
                self.remove(f"{version}/{name}")
                raise FileNotFoundError(
                    f"{stage.label} was damaged in the store. Run the same command again."
                )
            self._cache(draft, version, manifest)
        return folder

    def address(self, stage: Stage) -> str:
        return address(self.place / self._version(stage)[0])

    def manifest(self, key: str) -> Manifest | None:
        if time.monotonic() - self._forgotten > _SECONDS_REMEMBERED:
            self._remembered, self._forgotten = {}, time.monotonic()
        if manifest := super().manifest(key):
            self._remembered[key] = manifest
        return manifest

    def read(self, name: str) -> bytes:
        return bucket.read(self.place / name)

    def write(self, name: str, content: bytes) -> None:
        bucket.write(self.place / name, content)

    def remove(self, name: str) -> None:
        bucket.remove(self.place / name)

    def sizes(self, folder: str = "") -> dict[str, int]:
        found = bucket.listing(self.place / folder)
        return {Path(folder, name).as_posix(): entry.size for name, entry in found.items()}

    def _place(self, stage: Stage, draft: Path, manifest: Manifest) -> None:
        if self.has(stage):
            return
        version, name = f"{stage.key}/{manifest.digest}", f"{stage.key}/{MANIFEST}"
        was_listed, outdated = name in self.sizes(stage.key), self.manifest(stage.key)
        for file in manifest.files:
            bucket.upload(draft / file, self.place / version / file)
        described = replace(manifest, facts=manifest.facts | {_ETAGS: self._etags(version)})
        if was_listed and self.manifest(stage.key) == outdated:
            self.remove(name)
        with suppress(FileExistsError):
            bucket.write(self.place / name, encode_json(asdict(described)), replace=False)
        standing = self._version(stage)[1]
        for beaten in (outdated, manifest):
            if beaten and beaten.digest != standing.digest:
                for file in beaten.files:
                    self.remove(f"{stage.key}/{beaten.digest}/{file}")
        if standing.digest == manifest.digest:
            self._cache(draft, version, manifest)

    def _intact(self, stage: Stage, manifest: Manifest) -> bool:
        """Objects with the ETags that they were given aren't fetched to be checked, but only to be used."""
        version = f"{stage.key}/{manifest.digest}"
        etags = self._etags(version) if manifest.files else {}
        if etags == manifest.facts.get(_ETAGS):
            return True
        if manifest.files.keys() - etags.keys():
            return False
        # A copy of the bucket may have other ETags for the same content.
        with self.draft() as draft, suppress(FileNotFoundError):
            bucket.download_all(self.place / version, list(manifest.files), draft)
            return not manifest.damaged_in(draft)
        return False

    def _input_manifest(self, key: str, expected_digest: str) -> Manifest | None:
        """Checking a stage visits all its ancestors, which would be a request each, every time."""
        known = self._remembered.get(key)
        return known if known and known.digest == expected_digest else self.manifest(key)

    def _etags(self, version: str) -> dict[str, str]:
        return {name: entry.etag for name, entry in bucket.listing(self.place / version).items()}

    def _version(self, stage: Stage) -> tuple[str, Manifest]:
        if not (manifest := self.manifest(stage.key)):
            raise FileNotFoundError(f"{stage.label} has gone from the store. Run the same command again.")
        return f"{stage.key}/{manifest.digest}", manifest

    def _cached(self, version: str) -> Path:
        return self.root / version.replace("/", "-")

    def _cache(self, draft: Path, version: str, manifest: Manifest) -> None:
        folder = self._cached(version)
        if manifest.damaged_in(folder):
            self._discard(folder)
        move_unless_there(draft, folder)
        if any(name.endswith(".safetensors") for name in manifest.files):
            threading.Thread(target=self._drop_freed_weights, daemon=True).start()

    def _drop_freed_weights(self) -> None:
        """The cache holds no more models than the bucket does. If this fails, the next model tries again."""
        with suppress(OSError, InputError):
            for folder in {path.parent for path in self.root.glob("*-*/*.safetensors")}:
                if not self.sizes(folder.name.replace("-", "/")):
                    self._discard(folder)
