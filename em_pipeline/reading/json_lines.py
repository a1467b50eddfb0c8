"""JSON Lines: one object a line. Numbers keep their digits, and nested objects become columns like `address.city`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from em_pipeline.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.columns import frame_of
from em_pipeline.reading.text import read_text
from em_pipeline.reading.values import values_text

DECODER = json.JSONDecoder(parse_int=str, parse_float=lambda digits: digits.removesuffix(".0"), strict=False)


def read_json_lines(path: Path) -> pd.DataFrame:
    columns: dict[str, list[Any]] = defaultdict(list)
    lines: list[int] = []
    for line, text in enumerate(re.split(r"\r\n?|\n", read_text(path)), start=1):
        if not text.strip():
            continue
        for name, value in _cells(text, path, line):
            column = columns[name]
            if len(column) > len(lines):
                raise PipelineError(f"{path}, line {line}: two keys both give the column {name!r}. Rename one.")
            if len(column) < len(lines):
                column.extend([None] * (len(lines) - len(column)))
            column.append(value)
        lines.append(line)
        limits.check_shape(len(lines), len(columns), str(path))
    if not columns:
        raise PipelineError(f"{path} is empty. It needs one JSON object on each line.")
    texts = [values_text(column + [None] * (len(lines) - len(column))) for column in columns.values()]
    return frame_of(list(columns), texts, str(path), lines)


def _cells(text: str, path: Path, line: int) -> list[tuple[str, Any]]:
    try:
        record = DECODER.decode(text)
        if isinstance(record, dict):
            return list(_flattened(record, ""))
        cause = "it holds another kind of value"
    except json.JSONDecodeError as error:
        cause = f"{error.msg.lower()}, character {error.colno}"
    except RecursionError:
        cause = "it is nested too deeply"
    raise PipelineError(f"{path}, line {line}: not a JSON object ({cause}). JSON Lines has one whole object a line.")


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
