"""Encoded text on disk, which workers map rather than copy."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..model.rows import Integers, positions_within

_IDS_FILE, _STARTS_FILE = "ids.int32", "starts.npy"
_CHUNK_LINES = 50_000


@dataclass(frozen=True)
class Sentences:
    ids: NDArray[np.int32]
    starts: Integers
    """One more than there are sentences."""

    @classmethod
    def open(cls, folder: Path) -> "Sentences":
        ids = np.memmap(folder / _IDS_FILE, dtype="<i4", mode="r")
        return cls(np.asarray(ids), np.asarray(np.load(folder / _STARTS_FILE, mmap_mode="r")))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def lengths(self, indices: Integers) -> Integers:
        return self.starts[indices + 1] - self.starts[indices]

    def longest(self) -> int:
        return int(np.diff(self.starts).max())

    def tokens(self, indices: Integers) -> NDArray[np.int32]:
        """Those sentences' ids, end to end."""
        lengths = self.lengths(indices)
        places: Integers = np.repeat(self.starts[indices], lengths) + positions_within(lengths)
        return self.ids[places]


def write_sentences(
    lines: Iterable[str], encode: Callable[[Sequence[str]], list[list[int]]], folder: Path
) -> None:
    lengths = [np.zeros(1, dtype=np.int64)]
    remaining = iter(lines)
    with (folder / _IDS_FILE).open("wb") as file:
        while encoded := encode(list(islice(remaining, _CHUNK_LINES))):
            file.write(np.fromiter(chain.from_iterable(encoded), dtype="<i4").tobytes())
            lengths.append(np.fromiter(map(len, encoded), dtype=np.int64))
    np.save(folder / _STARTS_FILE, np.cumsum(np.concatenate(lengths)))
