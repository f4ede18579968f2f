"""How much two languages' texts have in common."""

from collections.abc import Sequence, Set

from .subwords import WORD_START, Subwords

_PIECES = 4000


def subword_types(lines: Sequence[str]) -> set[str]:
    """The pieces with letters in them that the text is split into, by a vocabulary of its own."""
    subwords = Subwords.learn(lines, _PIECES)
    used = {subwords.pieces[piece] for ids in subwords.encode(lines) for piece in ids}
    return {piece for piece in used if piece.removeprefix(WORD_START).isalpha()}


def overlap(first: Set[str], second: Set[str]) -> float:
    """The Dice coefficient: 0 for no piece in common, 1 for the same pieces."""
    return 2 * len(first & second) / max(len(first) + len(second), 1)
