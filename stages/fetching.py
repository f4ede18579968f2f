"""Local copies of what is in a bucket, for the code that reads only files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from ..spaces.errors import InputError, SettingError
from ..spaces.locations import is_remote, relocated
from ..spaces.study import StudyFile
from . import bucket
from .scratch import scratch_folder


@contextmanager
def local_data(file: StudyFile) -> Iterator[StudyFile]:
    """The study with every place in it local, for as long as the block lasts."""
    with _Copies() as copies:

        def fetch(place: Path) -> Path:
            # That place is a whole study's folder, store and all.
            return copies.of(place, "vocabulary") if place == file.shared_vocabulary else copies.of(place)

        yield relocated(file, cache(fetch))


@contextmanager
def local_copy(place: Path, *parts: str) -> Iterator[Path]:
    """Of a file, a folder or a Moses prefix; with `parts`, of only those names in a folder."""
    with _Copies() as copies:
        yield copies.of(place, *parts)


class _Copies(ExitStack):
    _folder: Path | None = None

    def of(self, place: Path, *parts: str) -> Path:
        if not is_remote(place):
            return place
        if self._folder is None:
            self._folder = self.enter_context(scratch_folder())
            self.enter_context(_named_as_in_bucket(self._folder))
        for wanted in [place / part for part in parts] or [place]:
            top, name = Path(*wanted.parts[:2]), "/".join(wanted.parts[2:])
            names = [each for each in bucket.listing(top, name) if each[len(name) :][:1] in ("", ".", "/")]
            bucket.download_all(top, names, self._folder / top.name)
        return self._folder.joinpath(*place.parts[1:])


@contextmanager
def _named_as_in_bucket(folder: Path) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise SettingError(error.path, error.problem.replace(f"{folder}/", "s3://")) from None
    except InputError as error:
        raise InputError(str(error).replace(f"{folder}/", "s3://")) from None
