"""Values that say nothing of who a record is: a default birth date, an office's switchboard, 000-00-0000.

Such a value is far more frequent than its field's others, and its holders agree on little else. The second test spares
the value of one large entity.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from em_pipeline.records.kinds.kind import Part, Values
from em_pipeline.records.reading import blank_field, read_cells, read_field
from em_pipeline.records.schema import Field
from em_pipeline.records.table import Records
from em_pipeline.records.text import arrow_strings, split

_DATES = {"birth", "date"}
_PERSONAL = {*_DATES, "phone", "email", "identifier"}  # meanings whose values are evenly spread
_NAMING = {"given", "family", "organization", "title", "wording", "street"}
_ROWS_SAMPLED = 10_000  # of each source
_FEWEST_HOLDERS = 8
_TIMES_THE_USUAL = 6
_USUAL_QUANTILE = 0.9
_MOST_DEFAULT_DATES = 4
_LARGEST_AGREEING_SHARE = 0.4  # of a value's holders, on any name


def declared_defaults(field: Field, blanks: list[str]) -> dict[str, list[str]]:
    """What the user's blanks read as, so that a date declared in one format is blank in all."""
    if not blanks or len(field.parts) > 1:
        return {}
    undeclared = field.model_copy(update={"blanks": []})
    written = [pa.array(blanks, pa.large_string())]
    readings = [reading for reading in field.readings.values() if len(reading.roles) == 1]
    texts = {text for reading in readings for text in read_cells(undeclared, reading, written)[0].text.to_pylist()}
    return {name: sorted(texts - {""}) for name in field.parts}


def _overused(values: pa.Array, part: Part, names: list[pa.Array]) -> list[str]:
    items = split(values) if part.is_set else split(pc.replace_substring(values, " ", "\x1f"))
    holders = pd.Series(np.asarray(pc.list_parent_indices(items)), items.flatten().to_pandas())
    counts = holders.index.value_counts()
    if counts.empty:
        return []
    least = max(_FEWEST_HOLDERS, _TIMES_THE_USUAL * counts.quantile(_USUAL_QUANTILE, "lower"))
    if part.meaning in _DATES and len(counts) > _MOST_DEFAULT_DATES:  # many first days of January are bare years
        least = max(least, _TIMES_THE_USUAL / 2 * counts.iloc[_MOST_DEFAULT_DATES])
    frequent = counts.index[counts >= least]
    return sorted(value.replace("\x1f", " ") for value in frequent if _disagree(holders[value].to_numpy(), names))


def _disagree(rows: np.ndarray, names: list[pa.Array]) -> bool:
    """Whether some name takes many values among the rows."""
    for name in names:
        counts = name.take(rows).to_pandas().replace("", None).value_counts()
        if counts.sum() >= len(rows) / 2 and counts.max() <= _LARGEST_AGREEING_SHARE * counts.sum():
            return True
    return False


def _read(field: Field, source: str, table: pd.DataFrame) -> list[Values]:
    if source not in field.readings:
        return blank_field(field, len(table)).parts
    return read_field(field, source, {name: arrow_strings(table[name]) for name in field.columns[source]}).parts


def with_defaults(fields: list[Field], records: Records) -> list[Field]:
    meanings = [{part.meaning for part in field.parts.values()} for field in fields]
    if not any(meaning & _PERSONAL for meaning in meanings):
        return fields
    samples = {source: table.iloc[:: len(table) // _ROWS_SAMPLED + 1] for source, table in records.tables.items()}
    texts = {}
    for field, meaning in zip(fields, meanings, strict=True):
        if meaning & (_PERSONAL | _NAMING):
            read = [_read(field, source, table) for source, table in samples.items()]
            for name, *values in zip(field.parts, *read, strict=True):
                texts[field.name, name] = pa.concat_arrays([part.text for part in values])
    parts = [(field, name, part) for field in fields for name, part in field.parts.items()]
    names = [texts[field.name, name] for field, name, part in parts if part.meaning in _NAMING]
    for field, name, part in parts:
        if part.meaning in _PERSONAL and (found := _overused(texts[field.name, name], part, names)):
            field.defaults[name] = [*field.defaults.get(name, []), *found]
    return fields
