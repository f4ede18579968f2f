"""One driver at a time in a folder of a bucket. It trusts no clock but its own.

Drivers take numbered objects, and the highest number holds. The holder keeps rewriting its object, and
empties it when it leaves.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..spaces.errors import InputError
from ..spaces.locations import address
from ..stages import bucket

_BEAT_SECONDS = 2
_BEATS_MISSED_BY_THE_DEAD = 10


@contextmanager
def leased(folder: Path) -> Iterator[Callable[[], None]]:
    """Yields a check to call before each write. Raises FileExistsError if another driver is alive."""
    before = _latest(folder)
    for _ in range(_BEATS_MISSED_BY_THE_DEAD if before[1].size else 0):
        time.sleep(_BEAT_SECONDS)
        if _latest(folder) != before:
            raise FileExistsError
    number, over = before[0] + 1, threading.Event()
    ours = folder / str(number)

    def beat() -> None:
        while not over.wait(_BEAT_SECONDS):
            with suppress(OSError, InputError):
                bucket.write(ours, uuid.uuid4().bytes)

    def check() -> None:
        if _latest(folder)[0] != number:
            raise InputError(f"Another study has taken over {address(folder.parent)}, so this one stops.")

    bucket.write(ours, uuid.uuid4().bytes, replace=False)
    bucket.remove(folder / str(before[0]))
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        over.set()
        heart.join()
        with suppress(OSError, InputError):
            bucket.write(ours, b"")


def _latest(folder: Path) -> tuple[int, bucket.Entry]:
    taken = ((int(name), entry) for name, entry in bucket.listing(folder).items() if name.isdecimal())
    return max(taken, default=(0, bucket.Entry(0, "")))
