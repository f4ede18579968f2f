"""SentencePiece vocabularies that give back exactly the text they were given."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import sentencepiece

# M2M100's numbering.
BEGIN, PAD, END, UNKNOWN = range(4)
_RESERVED = 4 + 256
_COVERAGE = 0.9995
WORD_START = "▁"
# SentencePiece would decode a "▁" of the text as a space, so a noncharacter stands in for it.
_STAND_IN = "\ufdd0"


class Subwords:
    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=serialised)

    @classmethod
    def load(cls, path: Path) -> "Subwords":
        return cls(path.read_bytes())

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> "Subwords":
        """Learn BPE. `size` is capped at what the text can fill, and raised to hold its alphabet."""
        model = BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(line.replace(WORD_START, _STAND_IN) for line in lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=min(max(size, _RESERVED + 2 * _alphabet_size(lines)), 1_000_000),
            hard_vocab_limit=False,
            character_coverage=_COVERAGE,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            max_sentence_length=1 << 20,
            bos_id=BEGIN,
            pad_id=PAD,
            eos_id=END,
            unk_id=UNKNOWN,
            num_threads=1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def __len__(self) -> int:
        return int(self._processor.get_piece_size())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Subwords) and self.serialised == other.serialised

    def __hash__(self) -> int:
        return hash(self.serialised)

    @cached_property
    def pieces(self) -> list[str]:
        return list(self._processor.id_to_piece(list(range(len(self)))))

    @cached_property
    def tag(self) -> int | None:
        """The language tag that opens each sentence, in a pretrained model that has such tags."""
        opening = int(self._processor.bos_id())
        return None if opening == BEGIN else opening

    @cached_property
    def never_output(self) -> list[int]:
        """Ids that no translation may hold: reserved ones, tags, and bytes that would break its line."""
        reserved = (
            piece for piece, is_one in enumerate(self._processor.is_control(list(range(len(self))))) if is_one
        )
        breaks = self._processor.piece_to_id(["<0x00>", "<0x0A>", "<0x0D>"])
        return sorted({*reserved, UNKNOWN, *breaks} - {END})

    def encode(self, lines: Sequence[str], *, dropout: float = 0.0, marked: bool = False) -> list[list[int]]:
        """Each line's ids, closed by END. With `dropout`, words are split at random."""
        escaped = [line.replace(WORD_START, _STAND_IN) for line in lines]
        sampling: dict[str, Any] = {}
        if dropout:
            sentencepiece.set_random_generator_seed(1)
            sampling = {"enable_sampling": True, "alpha": dropout, "num_threads": 1}
        sentences = self._processor.encode(escaped, add_bos=self.tag is not None, add_eos=True, **sampling)
        return [[BEGIN, *ids] for ids in sentences] if marked else list(sentences)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._processor.decode(list(ids))).replace(_STAND_IN, WORD_START)


def _alphabet_size(lines: Sequence[str]) -> int:
    """How many characters SentencePiece will insist on. It spells the rarest in bytes."""
    counts: Counter[str] = Counter()
    for line in lines:
        counts.update(line)
    # It also counts a word-start mark for each line.
    counts[" "] += len(lines)
    left = _COVERAGE * counts.total()
    for size, (_, count) in enumerate(counts.most_common(), start=1):
        left -= count
        if left < 0:
            return size
    return len(counts)
