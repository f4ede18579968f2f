"""Running a study from Python."""

from ..spaces.errors import InputError
from ..spaces.loading import Study, load_study
from .cleanup import clean
from .observer import Observer
from .study import search, train, tunable

__all__ = ["InputError", "Observer", "Study", "clean", "load_study", "search", "train", "tunable"]
