"""Which columns of different sources hold the same thing.

A field is one such thing, with at most one column from each source. Columns pair up by the user's word, then by
name, then by how alike their values are. A column with no counterpart is a field alone, and its words still count
when whole records are compared.
"""

import difflib
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from pydantic import BaseModel

from em_pipeline.config.matching import Kind, MatchingSettings
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.records.dates import are_serial
from em_pipeline.records.table import Records
from em_pipeline.records.text import clean
from em_pipeline.records.values import canonical, detect_convention, detect_kind

_SAMPLE_SIZE = 2000
_LEAST_LIKENESS = 0.3
_GENERALITY: list[Kind] = ["coordinate", "date", "number", "code", "name", "text"]
# Cents, minutes, thousands and milliseconds: the factors by which two sources' amounts commonly differ.
_UNITS = [60, 100, 1000, 60_000]


class Column(BaseModel):
    kind: Kind
    unit: float = 1.0
    convention: str | None = None  # the usual format of its dates, or its decimal mark


class Field(BaseModel):
    name: str
    kind: Kind
    columns: dict[str, str]
    readings: dict[str, Column]  # how each source's column is read


class Schema(BaseModel):
    fields: list[Field]


@dataclass(eq=False)
class _Sampled:
    source: str
    name: str
    kind: Kind
    values: pd.Series

    def __post_init__(self) -> None:
        text, quantity = canonical(self.values, self.kind)
        if self.kind == "code":
            quantity = canonical(self.values, "number")[1]
        self.median = quantity.abs().median() if quantity.count() >= 30 and self.kind != "date" else np.nan
        counts = Counter(word for value in text for word in value.replace("-", " ").split())
        total = counts.total()
        self.words = {word: (count / total) ** 0.5 for word, count in counts.items()}
        self.key = re.sub(r"[\W_]", "", self.name.casefold()) or self.name


def _likeness(one: _Sampled, other: _Sampled) -> float:
    """Mostly the overlap of the two word distributions (Bhattacharyya's coefficient); similar names help."""
    if one.key == other.key:
        return 2.0
    kinds = {one.kind, other.kind}
    if len(kinds) > 1 and kinds not in ({"name", "text"}, {"code", "number"}):
        return 0.0
    overlap = sum(weight * other.words.get(word, 0) for word, weight in one.words.items())
    return overlap + 0.4 * difflib.SequenceMatcher(None, one.key, other.key).ratio() ** 2


def _no_such_column(key: str, column: str, known: list[str]) -> PipelineError:
    hint = suggestion(column, known) or f" The columns are: {', '.join(known)}."
    return PipelineError(f"pipeline.yaml, matching.{key}: there is no column {column!r}.{hint}")


def _sample_columns(records: Records, ignored: list[str]) -> list[_Sampled]:
    names = {
        (source, name): (name, f"{source}.{name}") for source, table in records.tables.items() for name in table.columns
    }
    known = sorted({spelling for spellings in names.values() for spelling in spellings})
    for column in ignored:
        if column not in known:
            raise _no_such_column("ignore", column, known)
    columns = []
    for (source, name), spellings in sorted(names.items(), key=lambda item: item[0][0]):
        values = records.tables[source][name]
        values = values[values != ""]
        if not set(spellings) & set(ignored):
            sample = values.iloc[:: len(values) // _SAMPLE_SIZE + 1]
            columns.append(_Sampled(source, name, detect_kind(name, sample), sample))
    return columns


def _declared_groups(columns: list[_Sampled], settings: MatchingSettings) -> dict[str, list[_Sampled]]:
    groups = {}
    for name, field in settings.fields.items():
        groups[name] = [column for column in columns if field.columns.get(column.source, name) == column.name]
        for source, wanted in field.columns.items():
            if not any(column.source == source for column in groups[name]):
                known = [f"{column.source}.{column.name}" for column in columns]
                raise _no_such_column(f"fields.{name}.columns", f"{source}.{wanted}", known)
        if not groups[name]:
            raise _no_such_column("fields", name, sorted({column.name for column in columns}))
    return groups


def _join_alike(groups: list[list[_Sampled]], columns: list[_Sampled]) -> list[list[_Sampled]]:
    """Joins groups, most alike first, while no source gets two columns in one group."""
    group_of = {column: group for group in groups for column in group}
    across = [(one, other) for one, other in combinations(columns, 2) if one.source != other.source]
    likeness = {pair: _likeness(*pair) for pair in across}
    for one, other in sorted(across, key=lambda pair: -likeness[pair]):
        kept, joined = group_of[one], group_of[other]
        if likeness[one, other] >= _LEAST_LIKENESS and not {c.source for c in kept} & {c.source for c in joined}:
            kept += joined
            group_of.update(dict.fromkeys(joined, kept))
            joined.clear()
    return [group for group in groups if group]


def _unit(column: _Sampled, group: list[_Sampled]) -> float:
    """The factor that brings a column's amounts to the scale of the field's middle column."""
    medians = sorted(other.median for other in group if other.median > 0)
    if not column.median > 0:
        return 1.0
    ratio = medians[(len(medians) - 1) // 2] / column.median
    factors = [factor for unit in _UNITS for factor in (unit, 1 / unit)]
    return next((factor for factor in factors if 0.85 < ratio / factor < 1.18), 1.0)


def _field(name: str, group: list[_Sampled], declared: Kind | None) -> Field:
    if any(column.kind == "date" for column in group):
        group = [replace(column, kind="date") if are_serial(clean(column.values)) else column for column in group]
    filled = [column for column in group if column.words] or group
    kinds = Counter(column.kind for column in filled)
    kind = declared or max(kinds, key=lambda kind: (kinds[kind], _GENERALITY.index(kind)))
    if not declared and "number" in kinds and any(_unit(column, group) != 1 for column in group):
        kind = "number"  # amounts in a small unit are long enough to pass for codes
    readings = {}
    for column in group:
        # A column of dates is read as dates whatever its counterpart holds, such as bare years.
        read_as = "date" if column.kind == "date" and not declared else kind
        unit = _unit(column, group) if kind == "number" else 1.0
        readings[column.source] = Column(kind=read_as, unit=unit, convention=detect_convention(column.values, read_as))
    return Field(name=name, kind=kind, columns={column.source: column.name for column in group}, readings=readings)


def infer_schema(records: Records, settings: MatchingSettings) -> Schema:
    columns = _sample_columns(records, settings.ignore)
    for source in records.sources:
        if not any(column.source == source for column in columns):
            raise PipelineError(f"Source {source!r} has no column to compare: it holds only ids and ignored columns.")
    for source in settings.duplicates.keys() - records.sources:
        raise PipelineError(
            f"pipeline.yaml, matching.duplicates: there is no source {source!r}. "
            f"The sources are: {', '.join(records.sources)}."
        )
    declared = _declared_groups(columns, settings)
    taken = {column for group in declared.values() for column in group}
    # A field whose columns the user listed is complete. One that only sets a kind may still find counterparts.
    closed = {column for name, group in declared.items() if settings.fields[name].columns for column in group}
    groups = [list(group) for group in declared.values()] + [[column] for column in columns if column not in taken]
    fields: dict[str, Field] = {}
    for group in _join_alike(groups, [column for column in columns if column not in closed]):
        name = next((name for name, members in declared.items() if members[0] in group), None)
        kind = settings.fields[name].kind if name else None
        name = name or group[0].name
        name = f"{group[0].source}.{name}" if name in fields else name
        fields[name] = _field(name, group, kind)
    return Schema(fields=list(fields.values()))
