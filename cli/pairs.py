"""Printing a corpus as it is read."""

import json
import sys
from collections import Counter

import click

from ..corpus.cleaning import counted
from ..corpus.formats import Source
from ..spaces.errors import InputError

# JSON allows these unescaped, but many programs would end the line at them.
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def print_pairs(source: Source) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    printed, skipped = 0, Counter[str]()
    for pair in source.pairs():
        if pair.skipped:
            skipped[pair.skipped] += 1
        else:
            printed += 1
            line = f'{{"source": {encode(pair.source)}, "target": {encode(pair.target)}}}'
            if len(line.splitlines()) > 1:
                line = line.translate(_LINE_ENDS)
            sys.stdout.buffer.write(f"{line}\n".encode())
    sys.stdout.buffer.flush()
    summary = f"; skipped {counted(skipped)}." if skipped else "."
    if not printed:
        raise InputError(f"{source.files[0]} holds no pairs{summary}")
    click.echo(f"Read {printed:,} pairs{summary}", err=True)
