"""Writing Azerbaijani and English pairs in each format, and reading them back."""

import csv
import io
import json
from xml.sax.saxutils import escape

import openpyxl
import polib
import pyarrow
import pyarrow.parquet

from forebear.corpus.formats import locate
from forebear.spaces.data import Table


def read_all(path, languages=("az", "en"), **settings):
    return list(locate(Table(path=path, **settings), languages).pairs())


def read(path, languages=("az", "en"), **settings):
    return [pair[:2] for pair in read_all(path, languages, **settings) if not pair.skipped]


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(records):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()


def tmx(units, head="", tool="x"):
    """Each unit maps languages to XML."""
    variants = ("".join(f'<tuv xml:lang="{k}"><seg>{v}</seg></tuv>' for k, v in u.items()) for u in units)
    body = "".join(f"<tu>{each}</tu>\n" for each in variants)
    return f'{head}<tmx version="1.4"><header creationtool="{tool}"/><body>\n{body}</body></tmx>'


def xliff(body):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2" xmlns:mq="MQXliff" '
        'xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0">'
        f'<file source-language="en-GB" target-language="az-Latn-AZ"><body>\n{body}</body></file></xliff>'
    )


def _xml(text):
    return escape(text, {"\r": "&#13;"})


def _po(pairs):
    entries = (f'msgid "{polib.escape(en)}"\nmsgstr "{polib.escape(az)}"\n\n' for az, en in pairs)
    return 'msgid ""\nmsgstr "Language: az\\n"\n\n' + "".join(entries)


def _records(pairs):
    return [{"en": en, "az": az} for az, en in pairs]


WRITERS = {
    "csv": lambda pairs: delimited([("az", "en"), *pairs]),
    "semicolons.csv": lambda pairs: delimited([("AZ", "English"), *pairs], delimiter=";"),
    "tsv": lambda pairs: delimited([("az", "en"), *pairs], delimiter="\t", quoting=csv.QUOTE_ALL),
    "xlsx": lambda pairs: workbook(pairs=[("az", "en"), *pairs]),
    "jsonl": lambda pairs: "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in _records(pairs)),
    "nested.json": lambda pairs: "".join(json.dumps({"translation": r}) + "\n" for r in _records(pairs)),
    "list.json": lambda pairs: json.dumps(_records(pairs), indent=1, ensure_ascii=False),
    "parquet": lambda pairs: parquet(_records(pairs)),
    "nested.parquet": lambda pairs: parquet([{"id": 1, "translation": r} for r in _records(pairs)]),
    "tmx": lambda pairs: tmx({"EN-GB": _xml(en), "aze": _xml(az)} for az, en in pairs),
    "xliff": lambda pairs: xliff(
        "".join(
            f"<trans-unit><source>{_xml(en)}</source><target>{_xml(az)}</target></trans-unit>\n"
            for az, en in pairs
        )
    ),
    "po": _po,
}
