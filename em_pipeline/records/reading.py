"""Reading one source's columns of a field into the field's parts, once for each distinct value."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from em_pipeline.records.currencies import with_currencies_named
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.kind import WHOLE, Cell, Reading, Values
from em_pipeline.records.schema import Field
from em_pipeline.records.text import among, are_placeholders, clean, joined, respelt, romanized, without

_LONGEST_PLACEHOLDER = 40  # characters, as it may be typed


class ReadField(NamedTuple):
    parts: list[Values]  # in the field's order, with a row a record
    exact: NDArray[np.uint64]  # a hash of the cells as given: "Pol" and "Pól" read alike, but are not copies


def _blank(count: int) -> Values:
    return Values(pa.repeat(pa.scalar("", pa.large_string()), count))


def _hashes(texts: pa.Array) -> NDArray[np.uint64]:
    return pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)


def _filled(field: Field, values: pa.Array) -> pa.Array:
    longest = _LONGEST_PLACEHOLDER + 2 * max(map(len, field.blanks), default=0)
    blank = pc.utf8_length(pc.utf8_trim_whitespace(values)).to_numpy() <= longest  # the others need no cleaning here
    short, is_wording = values.filter(blank), KINDS[field.kind].is_wording
    cleaned = clean(short)
    blank[blank] = are_placeholders(short, cleaned, may_be_names=is_wording) | among(cleaned, field.blanks)
    if field.currency:
        values = with_currencies_named(values, field.currency)
    return pc.if_else(blank, "", romanized(values) if field.romanized else values)


def _without_defaults(values: Values, defaults: list[str], is_set: bool) -> Values:
    if not defaults:
        return values
    if is_set:
        return values._replace(text=without(respelt(values.text, dict.fromkeys(defaults, "")), "^ "))
    default = among(values.text, defaults)
    return Values(
        pc.if_else(default, "", values.text),
        None if values.quantity is None else np.where(default, np.nan, values.quantity),
        None if values.search_keys is None else pc.if_else(default, "", values.search_keys),
    )


def read_cells(field: Field, reading: Reading, columns: list[pa.Array]) -> list[Values]:
    cells = [Cell(role, _filled(field, values)) for role, values in zip(reading.roles.values(), columns, strict=True)]
    read = KINDS[reading.kind].read(cells, reading)
    nothing = _blank(len(columns[0]))
    if reading.kind != field.kind:
        read = {next(iter(field.parts)): read[WHOLE]}
    return [
        _without_defaults(read.get(name, nothing), field.defaults.get(name, []), part.is_set)
        for name, part in field.parts.items()
    ]


def _taken(values: Values, rows: np.ndarray) -> Values:
    return Values(*(None if column is None else column.take(rows) for column in values))


def blank_field(field: Field, count: int) -> ReadField:
    """The field in a source that does not have it."""
    return ReadField([_blank(count)] * len(field.parts), np.repeat(_hashes(_blank(1).text), count))


def read_field(field: Field, source: str, cells: Mapping[str, pa.Array]) -> ReadField:
    reading = field.readings[source]
    columns = [cells[name] for name in reading.roles]
    rows = pc.binary_join_element_wise(*columns, pa.scalar("\x1f", pa.large_string())).dictionary_encode()
    codes = rows.indices.to_numpy()
    examples = np.empty(len(rows.dictionary), np.int64)
    examples[codes] = np.arange(len(codes))
    distinct = [column.take(examples) for column in columns]
    parts = read_cells(field, reading, distinct)
    says_something = np.any([np.asarray(pc.not_equal(part.text, "")) for part in parts], axis=0)
    exact = pc.if_else(says_something, pc.utf8_lower(joined([*map(pc.utf8_trim_whitespace, distinct)])), "")
    return ReadField([_taken(part, codes) for part in parts], _hashes(exact)[codes])
