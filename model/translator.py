"""Text in, text out."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from math import ceil
from pathlib import Path

import regex
import torch

from ..corpus.subwords import END, WORD_START
from ..spaces.errors import InputError
from ..spaces.study import Decoding
from ..stages.files import read_json
from ..stages.kinds import DECODING_FILE
from .beam import beam_search
from .cache import CachedDecoder
from .fusion import fusion_of, in_force
from .greedy import greedy_search
from .hardware import TRAINING_BYTES_A_WEIGHT, Kernels, best_device, gpu_memory
from .lanes import in_lanes
from .rows import by_length, padded
from .saved import Model

CHUNK_LINES = 2000
_CPU_NUMBERS_AT_ONCE = 1 << 22
# Loading our kernels takes half a second, which a few lines would only wait for.
_TOKENS_TO_FUSE = 2000
_SHARE_OF_GPU_MEMORY = 1 / 5
_AFTER_SENTENCE = regex.compile(r"(?<=\p{Sentence_Terminal}[\p{Pf}\p{Pe}\"']*)\s+|(?<=[。！？])(?=\w)")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}。！？]")


class Translator:
    """One model, or an ensemble of several with the same vocabularies."""

    def __init__(self, models: Sequence[Model], decoding: Decoding) -> None:
        first = models[0]
        if len({(model.source, model.target, model.transliteration) for model in models}) > 1:
            raise InputError("The models of an ensemble must have the same vocabularies and transliteration.")
        self.models, self.decoding, self._first = models, decoding, first
        self._device = first.network.target_embedding.device
        self._networks = [model.network.for_decoding() for model in models]

    @classmethod
    def load(
        cls,
        *folders: str | Path,
        device: str | None = None,
        beam: int | None = None,
        length_penalty: float | None = None,
    ) -> "Translator":
        """By default it decodes as its study did, on a GPU if there is one."""
        models = [
            Model.load(Path(folder), torch.device(device) if device else best_device()) for folder in folders
        ]
        as_scored = Path(folders[0], DECODING_FILE)
        given = {"beam": beam, "length_penalty": length_penalty}
        settings = read_json(as_scored) if as_scored.is_file() else {}
        return cls(models, Decoding.parse(settings | {k: v for k, v in given.items() if v is not None}))

    def translate(self, lines: Iterable[str]) -> list[str]:
        """One translation for each line, in order. A blank line stays blank."""
        if isinstance(lines, str):
            raise TypeError("translate takes a list of lines: put a single one in a list.")
        return list(self.stream(lines))

    def stream(self, lines: Iterable[str]) -> Iterator[str]:
        """As `translate`, in bounded memory."""
        remaining = iter(lines)
        while chunk := list(islice(remaining, CHUNK_LINES)):
            lines_in_spans = self._spans(chunk)
            outputs = iter(self._search([span for spans in lines_in_spans for span in spans]))
            for spans in lines_in_spans:
                yield _rejoin(self._first.target.decode(next(outputs)).strip() for _ in spans)

    def _spans(self, lines: Sequence[str]) -> list[list[list[int]]]:
        """Each line's ids: as one span if the model can take it whole, else sentence by sentence."""
        model = self._first
        lines = [unicodedata.normalize("NFC", line.strip()) for line in lines]
        if model.transliteration:
            lines = [model.transliteration(line) for line in lines]
        spans = []
        for line, ids in zip(lines, model.source.encode(lines), strict=True):
            if len(ids) > model.longest_source:
                sentences = model.source.encode([each for each in _AFTER_SENTENCE.split(line) if each])
                spans.append([span for sentence in sentences for span in self._cut_between_words(sentence)])
            else:
                spans.append([ids] if line else [])
        return spans

    def _cut_between_words(self, ids: list[int]) -> Iterator[list[int]]:
        pieces, most, start = self._first.source.pieces, self._first.longest_source, 0
        tag = ids[: self._first.source.tag is not None]
        ids, most = ids[len(tag) :], most - len(tag)
        while len(ids) - start > most:
            word_starts = (
                at for at in range(start + most - 1, start, -1) if pieces[ids[at]][0] == WORD_START
            )
            end = next(word_starts, start + most - 1)
            yield [*tag, *ids[start:end], END]
            start = end
        yield tag + ids[start:]

    def _search(self, sources: Sequence[list[int]]) -> list[list[int]]:
        lengths = [len(source) for source in sources]
        batches = self._batches(lengths)
        fuses = self._device.type == "cpu" and sum(lengths) * self.decoding.beam >= _TOKENS_TO_FUSE
        search = partial(self._search_batch, kernels="numba" if fuses else "torch")
        found = in_lanes(search, [[sources[index] for index in batch] for batch in batches], self._device)
        by_index = dict(zip(chain.from_iterable(batches), chain.from_iterable(found), strict=True))
        return [by_index[index] for index in range(len(sources))]

    def _batches(self, lengths: Sequence[int]) -> list[list[int]]:
        """As large as a CPU's caches, or a share of a GPU's memory, can hold."""
        beam, shape = self.decoding.beam, self._first.network.shape
        if self._device.type == "cpu":
            # A narrower model gains less from larger batches than it loses to faulting their pages in.
            tokens = _CPU_NUMBERS_AT_ONCE // max(shape.width, 512)
            # Only the encoder pays for padding, so a wide beam can afford more.
            return by_length(lengths, tokens // beam, most_padding=beam / 8)
        # Room is left for the model's own training, whose validations come through here.
        whole, weights = gpu_memory(self._device), sum(map(torch.numel, self._first.network.parameters()))
        memory = max(whole - TRAINING_BYTES_A_WEIGHT * weights, whole / 8) * _SHARE_OF_GPU_MEMORY
        # Two bytes for each key and value: the source's, and the beams' with room to grow.
        bytes_a_token = 4 * shape.width * shape.decoder_layers * (1 + 2 * beam)
        for_logits = ceil(8 * beam * shape.target_pieces / bytes_a_token)
        most_tokens = int(memory / bytes_a_token / len(self.models))
        # Padding costs a GPU less than the launches of another batch.
        return by_length([length + for_logits for length in lengths], most_tokens, most_padding=1)

    @torch.inference_mode()
    def _search_batch(self, sources: Sequence[list[int]], kernels: Kernels) -> list[list[int]]:
        rows, beam = padded(sources, self._device), self.decoding.beam
        growth = 2 * max(self._first.length_ratio, 1)
        limits = [ceil(growth * len(source)) + 10 for source in sources]
        target = self._first.target
        with in_force(fusion_of(kernels, self._device)):
            decoders = [CachedDecoder(network, rows, beam, target.never_output) for network in self._networks]
            if beam == 1:
                return greedy_search(decoders, limits, target.tag)
            return beam_search(decoders, limits, beam, self.decoding.length_penalty, target.tag)


def _rejoin(parts: Iterable[str]) -> str:
    joined = ""
    for part in filter(None, parts):
        joined += part if not joined or _UNSPACED.match(joined[-1]) else f" {part}"
    return joined
