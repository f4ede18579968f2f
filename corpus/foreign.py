"""A pretrained model's tokeniser, as SentencePiece models that are numbered like our own."""

import base64
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from ..spaces.errors import InputError
from .languages import matching, tag_of, usual_script
from .subwords import Subwords

Proto: Any = sentencepiece_model_pb2.ModelProto  # type: ignore[attr-defined]
Piece: Any = Proto.SentencePiece
NEW = -1
"""In place of the row of a piece that the model lacks."""
_RESERVED = ("<s>", "<pad>", "</s>", "<unk>")
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_TAG = re.compile(r"__([\w-]+)__|>>(\w+)<<|([a-z]{3}_[A-Z][a-z]{3})")


@dataclass(frozen=True)
class ForeignTokeniser:
    """Each pair is the source's and the target's."""

    splitters: tuple[Any, Any]
    rows: tuple[Mapping[str, int], Mapping[str, int]]
    """The model's own id of each piece."""

    @classmethod
    def load(cls, folder: Path) -> "ForeignTokeniser":
        from transformers import AutoTokenizer

        with warnings.catch_warnings(action="ignore"):
            theirs: Any = AutoTokenizer.from_pretrained(folder)
        rows = theirs.get_vocab() | getattr(theirs, "lang_token_to_id", {})
        if hasattr(theirs, "spm_source"):
            source, target = (Proto.FromString(Path(name).read_bytes()) for name in theirs.spm_files)
            return cls((source, target), (rows, theirs.target_encoder if theirs.separate_vocabs else rows))
        if hasattr(theirs, "sp_model"):
            splitter = Proto.FromString(theirs.sp_model.serialized_model_proto())
        else:
            splitter = _from_merges(theirs.backend_tokenizer.to_str())
        return cls((splitter, splitter), (rows, rows))

    def tag_of(self, language: str) -> str | None:
        """The model's tag for a language, however the two spell its code."""
        tags = [found for piece in self.rows[0] if (found := _TAG.fullmatch(piece))]
        codes = [next(filter(None, tag.groups())) for tag in tags]
        places = [codes.index(language)] if language in codes else matching(codes, language)
        # Of azb_Arab and azj_Latn, plain az means the one in its usual script.
        script = (wanted := tag_of(language)) and usual_script(wanted)
        return tags[min(places, key=lambda at: not codes[at].endswith(f"_{script}"))][0] if places else None

    @property
    def has_tags(self) -> bool:
        return any(map(_TAG.fullmatch, self.rows[0]))

    def lacking(self, side: int, lines: Iterable[str]) -> set[str]:
        """The characters that would become <unk> on that side."""
        splitter = sentencepiece.SentencePieceProcessor(model_proto=self.splitters[side].SerializeToString())
        return {character for line in lines for character in splitter.normalize(line)} - self.rows[
            side
        ].keys()

    def adopted(self, side: int, characters: Iterable[str], tags: Mapping[str, str | None]) -> "Adopted":
        """With those characters and all bytes added, and new tags, each starting from the old one given."""
        theirs, rows = self.splitters[side], dict(self.rows[side])
        own = {piece.piece: piece for piece in theirs.pieces}
        rarest = min(piece.score for piece in theirs.pieces)
        rows |= {tag: rows.get(like or "", NEW) for tag, like in tags.items()}
        unlisted = (
            (piece.piece for each in self.splitters for piece in each.pieces)
            if self.rows[0] is self.rows[1]
            else own
        )
        names = dict.fromkeys(
            [
                *_RESERVED,
                *sorted(self.rows[side], key=rows.__getitem__),
                *unlisted,
                *sorted(tags),
                *sorted(characters),
                *_BYTES,
            ]
        )
        model = Proto(trainer_spec=theirs.trainer_spec, normalizer_spec=theirs.normalizer_spec)
        spec, byte_pieces = model.trainer_spec, set(_BYTES)
        spec.bos_piece, spec.pad_piece, spec.eos_piece, spec.unk_piece = _RESERVED
        spec.byte_fallback = True
        for name in names:
            if name in _RESERVED or name == "<mask>" or _TAG.fullmatch(name):
                model.pieces.add(piece=name, type=Piece.UNKNOWN if name == "<unk>" else Piece.CONTROL)
            elif name in byte_pieces:
                model.pieces.add(piece=name, type=Piece.BYTE)
            elif name in own:
                model.pieces.append(own[name])
            else:
                # The other side's pieces keep their rows, which the model may output, but split nothing here.
                model.pieces.add(
                    piece=name, score=rarest - 1, type=Piece.UNUSED if name[1:] else Piece.NORMAL
                )
        return Adopted(model, [rows.get(name, NEW) for name in names])


@dataclass(frozen=True)
class Adopted:
    model: Any
    rows: list[int]
    """For each of our ids, the pretrained model's."""

    def opening_with(self, tag: str | None) -> Subwords:
        self.model.trainer_spec.bos_piece = tag or _RESERVED[0]
        return Subwords(self.model.SerializeToString())


def _from_merges(description: str) -> Any:
    """SentencePiece's BPE joins the pair whose piece scores highest, so a merge's rank is its score."""
    theirs = json.loads(description)["model"]
    if theirs["type"] != "BPE":
        raise InputError(f"its tokeniser is {theirs['type']}, with no SentencePiece file beside it")
    ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(theirs["merges"])))}
    model = Proto(trainer_spec={"model_type": "BPE"})
    for piece in theirs["vocab"]:
        model.pieces.add(piece=piece, score=-ranks.get(piece, len(theirs["merges"])))
    for piece in model.pieces:
        piece.type = Piece.UNKNOWN if piece.piece == "<unk>" else Piece.NORMAL
    if table := re.search(r'"precompiled_charsmap":"([^"]+)"', description):
        model.normalizer_spec.precompiled_charsmap = base64.b64decode(table[1])
    return model
