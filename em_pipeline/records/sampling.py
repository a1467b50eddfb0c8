"""A sample of each column that is evidence, with the kind that it seems to be."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from em_pipeline.config.matching import KindName
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.core.threads import on_cores
from em_pipeline.records.kinds import recognise
from em_pipeline.records.kinds.kind import WHOLE, Sample, header_words
from em_pipeline.records.kinds.person import FAMILY, GIVEN, MIDDLE
from em_pipeline.records.table import Records
from em_pipeline.records.text import are_placeholders, arrow_strings, clean, spaced

_SAMPLE_SIZE = 2000
_NAME_HEADERS = "^(?:name|nom|naam|nombre|nome|customer|client)$"
_MOST_SPACES = 1.2  # in a family name, on average


@dataclass(frozen=True, eq=False)
class Column:
    sample: Sample
    kind: KindName
    role: str

    @property
    def source(self) -> str:
        return self.sample.source

    @property
    def name(self) -> str:
        return self.sample.header

    @cached_property
    def word_shares(self) -> dict[str, float]:
        counts = Counter(word for value in spaced(self.sample.cleaned).to_pylist() for word in value.split())
        total = counts.total()
        return {word: count / total for word, count in counts.items()}


def no_such_column(key: str, column: str, known: list[str]) -> PipelineError:
    hint = suggestion(column, known) or f" The columns are: {', '.join(known)}."
    return PipelineError(f"pipeline.yaml, matching.{key}: there is no column {column!r}.{hint}")


def _spread(rows: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
    return rows.iloc[:: len(rows) // _SAMPLE_SIZE + 1]


def _columns_of(source: str, table: pd.DataFrame) -> list[Column]:
    headers = [header_words(name) for name in table.columns]
    distinct_rows = len(_spread(table).drop_duplicates())

    def sampled(cells: pd.Series) -> Column:
        values = arrow_strings(_spread(cells[cells != ""]))
        values = values.filter(~are_placeholders(values, clean(values)))
        sample = Sample(source, str(cells.name), values, headers, distinct_rows)
        return Column(sample, *recognise(sample))

    return _with_family_name(list(on_cores(sampled, (cells for _, cells in table.items()))))


def _roles_in_names(columns: list[Column]) -> set[str]:
    return {column.role for column in columns if column.kind == "person"}


def _as_name(columns: list[Column], chosen: list[Column], role: str) -> list[Column]:
    """The first of the chosen columns becomes part of a person's name."""
    return [replace(column, kind="person", role=role) if column in chosen[:1] else column for column in columns]


def _with_family_name(columns: list[Column]) -> list[Column]:
    """Beside a given name, a column of single words is the family's, whatever it is called."""
    if _roles_in_names(columns) - {MIDDLE} != {GIVEN}:
        return columns
    at = next(at for at, column in enumerate(columns) if column.role == GIVEN)
    beside = [*columns[at + 1 : at + 2], *columns[max(at - 1, 0) : at]]
    words = [column for column in beside if column.kind == "name" and column.sample.mean_count(" ") < _MOST_SPACES]
    return _as_name(columns, sorted(words, key=lambda column: not column.sample.is_called(_NAME_HEADERS)), FAMILY)


def _with_full_name(columns: list[Column]) -> list[Column]:
    """Where other sources have people's names, a column called "name" has them too."""
    named = [column for column in columns if column.kind == "name" and column.sample.is_called(_NAME_HEADERS)]
    return columns if _roles_in_names(columns) else _as_name(columns, named, WHOLE)


def sample_columns(records: Records, ignored: list[str]) -> list[Column]:
    tables = records.tables.items()
    known = {spelling for source, table in tables for name in table for spelling in (name, f"{source}.{name}")}
    for column in ignored:
        if column not in known:
            raise no_such_column("ignore", column, sorted(known))
    by_source = []
    for source, table in tables:
        kept = [name for name in table if name not in ignored and f"{source}.{name}" not in ignored]
        if not kept:
            raise PipelineError(f"Source {source!r} has no column to compare: it holds only ids and ignored columns.")
        by_source.append(_columns_of(source, table[kept]))
    if any(_roles_in_names(columns) >= {GIVEN, FAMILY} for columns in by_source):
        by_source = [*map(_with_full_name, by_source)]
    return [column for columns in by_source for column in columns]
