"""A study's --out, held by one driver. One in a bucket is worked on in a local copy."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..spaces.errors import InputError
from ..spaces.locations import address, is_remote
from ..stages import bucket
from ..stages.files import read_json, write_json
from ..stages.kinds import MODEL_FILE
from ..stages.scratch import scratch_folder
from ..tracking.database import ARTIFACTS_FOLDER, DATABASE_FILE, point_at_artifacts
from .lease import leased

BEST_FOLDER = "best"
IDENTITY_FILE = "study.json"
RESULTS = (BEST_FOLDER, "best.yaml", "dropped", "report.html", "trials.csv", "result.json")
_READ_ON_RESUMING = (IDENTITY_FILE, "trials/", "vocabulary/", DATABASE_FILE)


@dataclass(frozen=True)
class StudyFolder:
    place: Path
    path: Path
    """Where its files are read and written on this machine."""
    check_lock: Callable[[], None]

    def save(self, *names: str) -> None:
        """Send files or folders to the bucket, if there is one."""
        if not is_remote(self.place):
            return
        self.check_lock()
        for name in names:
            local, remote = self.path / name, self.place / name
            if local.is_file():
                bucket.upload(local, remote)
            elif local.is_dir():
                # A model's description goes first and comes last, so that half a model never loads.
                bucket.remove(remote / MODEL_FILE)
                for file in sorted(local.iterdir(), key=lambda file: file.name == MODEL_FILE):
                    bucket.upload(file, remote / file.name)

    def save_tracking(self) -> None:
        """MLflow's database and the winner that it logged, if the folder is in a bucket."""
        if is_remote(self.place) and (self.path / DATABASE_FILE).exists():
            point_at_artifacts(self.path, address(self.place / ARTIFACTS_FOLDER))
            files = (file for file in (self.path / ARTIFACTS_FOLDER).rglob("*") if file.is_file())
            self.save(*(file.relative_to(self.path).as_posix() for file in files), DATABASE_FILE)

    def claim(self) -> str:
        """The study's identity. A folder becomes a study's only if that would overwrite nothing."""
        identity, best = self.path / IDENTITY_FILE, self.path / BEST_FOLDER
        if not identity.exists():
            for name in (*RESULTS, "trials"):
                if self._has(name):
                    raise InputError(
                        f"{address(self.place / name)} isn't a study's, and would be overwritten. "
                        "Choose another --out."
                    )
            write_json(identity, {"id": uuid.uuid4().hex})
            self.save(IDENTITY_FILE)
        if best.exists() and not (best / MODEL_FILE).exists():
            raise InputError(f"{best} isn't a model, and would be overwritten. Move it away.")
        try:
            found = str(read_json(identity)["id"])
        except (ValueError, KeyError):
            raise InputError(
                f"{address(self.place / IDENTITY_FILE)} isn't a study's. Choose another --out."
            ) from None
        # A driver that was killed while it copied its winner.
        for draft in self.path.glob(".draft????????"):
            shutil.rmtree(draft, ignore_errors=True)
        return found

    def _has(self, name: str) -> bool:
        if is_remote(self.place):
            return any(each.split("/")[0] == name for each in bucket.listing(self.place, name))
        return (self.place / name).exists()


@contextmanager
def opened(place: Path) -> Iterator[StudyFolder]:
    with locked(place, "Wait for it, or choose another --out.") as check:
        if not is_remote(place):
            yield StudyFolder(place, place, check)
            return
        with scratch_folder() as copy:
            for name in _READ_ON_RESUMING:
                bucket.download_all(place, list(bucket.listing(place, name)), copy)
            yield StudyFolder(place, copy, check)


@contextmanager
def locked(place: Path, cure: str) -> Iterator[Callable[[], None]]:
    """Yields a check that the lock still holds."""
    with ExitStack() as stack:
        try:
            if is_remote(place):
                check = stack.enter_context(leased(place / ".lock"))
            else:
                place.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(place / ".lock", timeout=0))
                check = lambda: None  # noqa: E731
        except OSError as error:
            if isinstance(error, FileExistsError if is_remote(place) else Timeout):
                raise InputError(f"Another study is running in {address(place)}. {cure}") from None
            problem = f"Can't write to {place}: {error.strerror}. Choose another --out."
            raise InputError(str(error) if is_remote(place) else problem) from None
        yield check
