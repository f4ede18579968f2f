"""The folder that `ray job submit` runs in: a temporary copy, from which nothing comes back."""

from pathlib import Path

from ..spaces.errors import InputError
from ..spaces.locations import is_remote


def in_job_copy(place: Path) -> bool:
    return not is_remote(place) and "/runtime_resources/working_dir_files/" in place.resolve().as_posix()


def refuse_in_job_copy(place: Path, option: str) -> None:
    if in_job_copy(place):
        raise InputError(
            f"{option} lies in the Ray job's temporary copy of your folder, and would be lost. "
            "Give an absolute path that all nodes share, or s3://bucket/path."
        )
