"""Which pairs are fit to train on, and which are held out."""

import heapq
from collections.abc import Iterable, Mapping, Set
from hashlib import blake2b
from itertools import islice
from statistics import median

import regex

from ..spaces.data import Cleaning
from .moses import Pair

_PUNCTUATION_AND_SPACE = regex.compile(r"[\p{P}\s]+")
_ASCII_PUNCTUATION_AND_SPACE = bytes(code for code in range(128) if _PUNCTUATION_AND_SPACE.match(chr(code)))
_RATIO_SAMPLE = 20_000
# Added to both lengths, because short sentences differ widely in length and are still right.
_RATIO_SLACK = 15
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 1000


def fingerprint(sentence: str) -> str:
    """What is left of a sentence when case, punctuation and spacing are ignored."""
    bare = _bare(sentence)
    # Turkic languages pair İ with i and I with ı, and case folding doesn't.
    return bare if bare.isascii() else bare.replace("i\u0307", "i").replace("ı", "i")


def _bare(sentence: str) -> str:
    # Deleting bytes is ten times faster than the pattern, and leaves it little or nothing to do.
    rest = sentence.casefold().encode().translate(None, _ASCII_PUNCTUATION_AND_SPACE).decode()
    return (rest if rest.isascii() else _PUNCTUATION_AND_SPACE.sub("", rest)) or sentence


def counted(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def usual_ratio(pairs: Iterable[Pair]) -> float:
    """Source characters for each target character: far from 1 where one side is Chinese, say."""
    ratios = [len(p.source) / len(p.target) for p in islice(pairs, _RATIO_SAMPLE) if p.source and p.target]
    return median(ratios) if ratios else 1.0


class Cleaner:
    def __init__(self, limits: Cleaning, held_out: Set[str], ratio: float = 1.0) -> None:
        self._limits = limits
        self._held_out = held_out
        # The denser side is scaled up, so that the slack means the same in both directions.
        self._scales = (max(1 / ratio, 1), max(ratio, 1))
        self._seen: set[int] = set()

    def objection(self, *sides: str) -> str | None:
        """Why a pair, or a monolingual line, must be dropped. None keeps it."""
        if not all(sides):
            return "empty"
        # This runs for each of millions of pairs, so it has no loops. A monolingual line is both sides.
        first, last, limits = sides[0], sides[-1], self._limits
        if max(len(first.encode()), len(last.encode())) > limits.max_bytes:
            return "too long"
        one, other = len(first) * self._scales[0] + _RATIO_SLACK, len(last) * self._scales[1] + _RATIO_SLACK
        if one > limits.max_ratio * other or other > limits.max_ratio * one:
            return "length ratio"
        if not self._held_out.isdisjoint(map(fingerprint, sides)):
            return "held out"
        identity = _hash("\n".join(sides))
        if identity in self._seen:
            return "repeat"
        self._seen.add(identity)
        return None


def hold_out(pairs: Iterable[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Choose a validation and a test set, each a tenth of the pairs and at most 1,000.

    A sentence's hash decides which of the two it can join and its place in the queue, so adding
    or reordering rows never moves one between them.
    """
    queues: tuple[dict[int, Pair], dict[int, Pair]] = ({}, {})
    count = 0
    for pair in pairs:
        count += 1
        rank = _hash(_bare(pair.source))
        queue = queues[rank % 2]
        queue[rank] = min(pair, queue.get(rank, pair))
        if len(queue) > 8 * _MOST_HELD_OUT:
            for late in sorted(queue)[_MOST_HELD_OUT:]:
                del queue[late]
    size = min(_MOST_HELD_OUT, round(count * _HELD_OUT_SHARE))
    valid, test = ([queue[rank] for rank in heapq.nsmallest(size, queue)] for queue in queues)
    return valid, test
