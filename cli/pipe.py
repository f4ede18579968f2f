"""Translating standard input as it arrives."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from queue import Empty, Queue

from ..corpus.lines import decode_lines
from ..model.translator import CHUNK_LINES, Translator

_PAUSE_SECONDS = 0.05


def translate_pipe(translator: Translator) -> None:
    # Not sys.stdin.buffer: Python aborts at exit if a thread is still reading from that.
    raw = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
    for chunk in _chunks(decode_lines(raw, "standard input")):
        sys.stdout.buffer.write("".join(f"{line}\n" for line in translator.translate(chunk)).encode())
        sys.stdout.buffer.flush()


def _chunks(lines: Iterable[str]) -> Iterator[list[str]]:
    """Full chunks from a file; from a person or a slow program, whatever has come when it pauses."""
    queue: Queue[str | Exception] = Queue(2 * CHUNK_LINES)

    def read() -> None:
        try:
            for line in lines:
                queue.put(line)
            queue.put(EOFError())
        except Exception as error:
            queue.put(error)

    threading.Thread(target=read, daemon=True).start()
    chunk: list[str] = []
    while True:
        try:
            item = queue.get(timeout=_PAUSE_SECONDS if chunk else None)
        except Empty:
            item = None
        if isinstance(item, str):
            chunk.append(item)
        if chunk and (not isinstance(item, str) or len(chunk) == CHUNK_LINES):
            yield chunk
            chunk = []
        if isinstance(item, EOFError):
            return
        if isinstance(item, Exception):
            raise item
