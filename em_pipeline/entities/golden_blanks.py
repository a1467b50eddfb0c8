"""Cells that only stand in for a value: "N/A", the user's `blanks`, and defaults such as a birth date of 1900-01-01."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from em_pipeline.records.fillers import MEANINGS_WITH_FILLERS, are_fillers
from em_pipeline.records.kinds.kind import header_words
from em_pipeline.records.reading import read_field
from em_pipeline.records.schema import Field
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.table import Records
from em_pipeline.records.text import among, are_placeholders, arrow_strings, clean, having

_LONGEST_PLACEHOLDER = 16  # bytes
_SYMBOLS = r"^[^\w\s?./#*()\x{2013}\x{2014}-]+$"  # "$$" and "+" are nothing to compare, but they say something
_COUNTRIES = r"\b(?:country|nationality|continent|region)\b"  # where NA is Namibia, or North America

Mask = NDArray[np.bool_]


def without_placeholders(records: Records, serialized: Serialized) -> Records:
    tables = {}
    for start, (source, table) in zip(records.starts, records.tables.items(), strict=False):
        cells = {name: arrow_strings(table[name]) for name in table.columns}
        blank: dict[str, Mask] = {}
        for field in serialized.schema.fields:
            if source in field.readings:
                has_parts = [serialized.has_value(part) for part in serialized.schema.parts_of(field)]
                is_unread = ~np.any(has_parts, axis=0)[start : start + len(table)]
                blank |= _placeholders_of_field(field, source, cells, is_unread)
        blank |= {name: _typed_for_blank(name, values, []) for name, values in cells.items() if name not in blank}
        emptied = {
            name: pd.array(pc.if_else(mask, "", cells[name]), "str") for name, mask in blank.items() if mask.any()
        }
        tables[source] = pd.DataFrame({name: emptied.get(name, table[name]) for name in cells}, table.index, copy=False)
    return Records(tables, in_order=True)


def _placeholders_of_field(field: Field, source: str, cells: dict[str, pa.Array], is_unread: Mask) -> dict[str, Mask]:
    """Reading cells is slow. Where the field is one column, only those that matching read as nothing are looked at."""
    columns = field.columns[source]
    rows = np.flatnonzero(is_unread | (len(columns) > 1))
    suspects = {name: cells[name].take(rows) for name in columns}
    # Each of several phones is a value by itself. A year, a month and a day are one between them.
    is_set = all(part.is_set for part in field.parts.values())
    found = {name: np.zeros(len(is_unread), bool) for name in columns}
    for value in [[name] for name in columns] if is_set else [columns]:
        is_default = _are_defaults(field, source, {name: suspects[name] for name in value})
        for name in value:
            found[name][rows] = is_default | _typed_for_blank(name, suspects[name], field.blanks)
    if any(part.meaning in MEANINGS_WITH_FILLERS for part in field.parts.values()):
        return {name: found[name] | are_fillers(cells[name]) for name in columns}
    return found


def _typed_for_blank(header: str, values: pa.Array, declared: list[str]) -> Mask:
    distinct = values.unique()
    blanks = distinct.filter(among(clean(distinct), declared)) if declared else distinct[:0]
    short = distinct.filter(
        (pc.binary_length(distinct).to_numpy() <= _LONGEST_PLACEHOLDER) & ~having(distinct, r"^$|\d")
    )
    if len(short):
        usual = short.filter(are_placeholders(short, clean(short), may_be_names=True) & ~having(short, _SYMBOLS))
        is_code = among(usual, ["NA"] if re.search(_COUNTRIES, header_words(header)) else [])
        blanks = pa.concat_arrays([blanks, usual.filter(~is_code)])
    return among(values, blanks.to_pylist())


def _are_defaults(field: Field, source: str, cells: dict[str, pa.Array]) -> Mask:
    """Whether the cells read as something, but as nothing once the field's defaults are taken out."""
    count = len(next(iter(cells.values())))
    if not (count and any(field.defaults.values())):
        return np.zeros(count, bool)
    reading = field.readings[source]
    reading = reading.model_copy(update={"roles": {name: reading.roles[name] for name in cells}})

    def is_read(cells: dict[str, pa.Array], defaults: dict[str, list[str]]) -> Mask:
        narrowed = field.model_copy(update={"readings": {source: reading}, "defaults": defaults})
        return np.any([pc.binary_length(part.text).to_numpy() for part in read_field(narrowed, source, cells).parts], 0)

    is_default = ~is_read(cells, field.defaults)
    is_default[is_default] = is_read({name: values.filter(is_default) for name, values in cells.items()}, {})
    return is_default
