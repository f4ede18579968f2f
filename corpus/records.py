"""JSON and Parquet: records, flat or with Hugging Face's `translation`."""

import json
from collections import Counter
from collections.abc import Iterator

from .lines import LARGEST_DOCUMENT, read_document, verbatim_lines
from .units import NUMBERED, Request, Unit, is_identifier
from .unpacking import check_growth, open_seekable, reading

_NESTED = "translation"
_BATCH_ROWS = 256


def _object(items: list[tuple[str, object]]) -> dict[str, object]:
    if len(record := dict(items)) < len(items):
        raise KeyError(Counter(key for key, _ in items).most_common(1)[0][0])
    return record


# Numbers stay as they were written. pandas writes a missing text as NaN.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=lambda _: None
)


def json_units(request: Request) -> Iterator[Unit]:
    first = next((line for line in verbatim_lines(request.path, LARGEST_DOCUMENT) if line.strip()), "")
    if first.lstrip().startswith("["):
        records = _parse(request, read_document(request.path, "Save it as JSON Lines."), 1)
        for number, record in enumerate(records if isinstance(records, list) else [], start=1):
            yield _unit(request, number, record)
    else:
        for number, line in enumerate(verbatim_lines(request.path), start=1):
            if line.strip():
                yield _unit(request, number, _parse(request, line.rstrip(), number))


def parquet_units(request: Request) -> Iterator[Unit]:
    from pyarrow.parquet import ParquetFile

    with open_seekable(request.path) as file, reading(request.path, "Write it again as Parquet."):
        table, number, size = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False), 0, 0
        groups = (table.metadata.row_group(at) for at in range(table.num_row_groups))
        check_growth(request.path, sum(group.total_byte_size for group in groups))
        # Speech corpora keep their audio beside the text.
        names = [each.name for each in table.schema_arrow if "bytes: binary" not in str(each.type)]
        for batch in table.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
            check_growth(request.path, size := size + batch.nbytes)
            for record in batch.to_pylist(maps_as_pydicts="strict"):
                yield _unit(request, number := number + 1, record)


def _parse(request: Request, text: str, line: int) -> object:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise request.error(
            line + error.lineno - 1, f"not valid JSON ({error.msg}). Write one object a line, or one list."
        ) from None
    except KeyError as key:
        raise request.error(line, f"an object has the key {key} twice. Remove one.") from None
    except RecursionError:
        raise request.error(line, "its JSON is nested too deeply. Write flat objects.") from None


def _unit(request: Request, line: int, record: object) -> Unit:
    if not isinstance(record, dict):
        raise request.error(line, 'should be an object, such as {"az": "Salam", "en": "Hello"}.')
    if isinstance(record.get(_NESTED), dict):
        record = record[_NESTED]
    elif "id" in record and not request.columns and len(record) > 2 and is_identifier(record["id"]):
        record = {(f"{key}{NUMBERED}" if key == "id" else key): value for key, value in record.items()}
    return Unit(line, tuple(record), tuple(record.values()))
