"""JSON, as one document or as one object a line.

Numbers keep their digits, and nested objects become columns like `address.city`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.columns import frame_of
from em_pipeline.reading.json_shapes import flattened, records_in
from em_pipeline.reading.values import values_text

DECODER = json.JSONDecoder(parse_int=str, parse_float=lambda digits: digits.removesuffix(".0"), strict=False)
# How a document starts, and no header does.
JSON_START = re.compile(r'\s*(\[\s*\{|\{\s*")')
SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(text: str, where: str, by_line: bool) -> pd.DataFrame:
    """With `by_line`, a lone object is one record, whatever it holds."""
    first_line, *more = re.split(r"[\r\n]", text.strip(), maxsplit=1)
    is_array = first_line.startswith("[")
    if not first_line or (not is_array and (by_line or (more and _is_json(first_line)))):
        return _table(_lines(text, where), where, "line")
    return _table(enumerate(records_in(_decoded(text, where), where), start=1), where, "row")


def _is_json(text: str) -> bool:
    with suppress(PipelineError):
        _decoded(text, "")
        return True
    return False


def _lines(text: str, where: str) -> Iterator[tuple[int, Any]]:
    for line, written in enumerate(re.split(r"\r\n?|\n", text), start=1):
        if written.strip():
            yield line, _decoded(written, where, line)


def _decoded(text: str, where: str, line: int | None = None) -> Any:
    """`line` is the text's place in a file of one object a line."""
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        place, cause = line or error.lineno, f"{error.msg.lower()}, character {error.colno}"
    except RecursionError:
        place, cause = line or 1, "it is nested too deeply"
    raise PipelineError(f"{where}, line {place}: not {'a JSON object' if line else 'valid JSON'} ({cause}).")


def _table(records: Iterable[tuple[int, Any]], where: str, unit: str) -> pd.DataFrame:
    """Each record comes with the number of its line or row, which is the `unit`."""
    columns: dict[str, list[Any]] = defaultdict(list)
    places: list[int] = []
    for place, record in records:
        if not isinstance(record, dict):
            raise PipelineError(f"{where}, {unit} {place}: not a JSON object. Each record must be one.")
        for name, value in flattened(record):
            column = columns[name]
            if len(column) > len(places):
                raise PipelineError(f"{where}, {unit} {place}: two keys both give the column {name!r}. Rename one.")
            column.extend([None] * (len(places) - len(column)))
            column.append(value)
        places.append(place)
        limits.check_shape(len(places), len(columns), where)
    if not columns:
        raise PipelineError(f"{where} is empty. It needs a JSON object for each record.")
    try:
        "".join(columns).encode()
        texts = [values_text(column + [None] * (len(places) - len(column))) for column in columns.values()]
    except UnicodeEncodeError:
        raise PipelineError(
            f"{where}, {unit} {places[_first_with_a_surrogate(columns)]}: an escape such as \\ud83d is only half of a "
            "character. Complete it or remove it."
        ) from None
    return frame_of(list(columns), texts, where, places if unit == "line" else None)


def _first_with_a_surrogate(columns: dict[str, list[Any]]) -> int:
    return min(
        row
        for name, values in columns.items()
        for row, value in enumerate(values)
        if SURROGATE.search(json.dumps([name, value], ensure_ascii=False))
    )
