"""Where a study's files are."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def _from_study_folder(path: Path, info: ValidationInfo) -> Path:
    return (Path((info.context or {}).get("folder", ".")) / path.expanduser()).absolute()


Location = Annotated[Path, AfterValidator(_from_study_folder)]
