"""One merged row for each entity. Every value in it is one that a record of the entity really has.

A column's rule narrows the entity's values, and the other rules break its ties. A blank never beats a value, and
"N/A" beats only a blank.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from em_pipeline.config.golden import GoldenSettings, Rule
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import Positions
from em_pipeline.reading.columns import distinct_names
from em_pipeline.records.dates import days_since_1970, read_dates, usual_format
from em_pipeline.records.table import Records
from em_pipeline.records.text import are_placeholders, arrow_strings, clean

Fields = Mapping[str, Mapping[str, str]]  # a name, then each source's column
DateFormats = dict[str, str]  # by source
Merit = NDArray[np.float64]  # higher is better

TIE_BREAKS: tuple[Rule, ...] = ("most_common", "preferred_source", "newest", "longest")
COUNT_COLUMN = "record_count"
LONGEST_PLACEHOLDER = 16


def golden_records(
    records: Records, entity_ids: NDArray, fields: Fields, settings: GoldenSettings, formats: DateFormats | None = None
) -> pd.DataFrame:
    """The columns entity_id and record_count, then the fields, then the columns that are in no field.

    For only some of a project's records, give the `date_formats` of all.
    """
    columns = _all_columns(records, fields)
    rules = {name: rule for key, rule in settings.rules.items() for name in _called(key, columns, "rules")}
    ids, entities, sizes = np.unique(entity_ids, return_inverse=True, return_counts=True)
    merits: dict[Rule, Merit] = {}
    if settings.preferred_sources:
        merits["preferred_source"] = _preference(records, settings.preferred_sources)
    if settings.date_column is not None:
        formats = date_formats(records, fields, settings) if formats is None else formats
        merits["newest"] = _recency(records, _dated(records, fields, settings), formats)
    golden = {"entity_id": ids, COUNT_COLUMN: sizes}
    for header, name in zip(distinct_names(list(columns), reserved=golden), columns, strict=True):
        values = records.column(columns[name])
        chosen = _choose(values, entities, len(ids), rules.get(name, settings.default), merits)
        golden[header] = values.array.take(chosen, allow_fill=True, fill_value="")
    return pd.DataFrame(golden)


def _all_columns(records: Records, fields: Fields) -> dict[str, dict[str, str]]:
    """Columns that no field compares are merged with their namesakes in other sources."""
    merged = [(name, dict(columns)) for name, columns in fields.items()]
    placed = {place for _, columns in merged for place in columns.items()}
    for source, table in records.tables.items():
        for column in table.columns:
            if (source, column) not in placed:
                homes = [home for name, home in merged if name.casefold() == column.casefold() and source not in home]
                if homes:
                    homes[0][source] = column
                else:
                    merged.append((column, {source: column}))
    return dict(zip(distinct_names([name for name, _ in merged]), [columns for _, columns in merged], strict=True))


def _called(key: str, columns: Fields, setting: str) -> list[str]:
    if key in columns:
        return [key]
    names = [name for name in columns if key.casefold() in map(str.casefold, [name, *columns[name].values()])]
    if not names:
        raise PipelineError(f"golden.{setting}: there is no column {key!r}. The columns are: {', '.join(columns)}.")
    return names


def _preference(records: Records, preferred: list[str]) -> Merit:
    if unknown := [source for source in preferred if source not in records.sources]:
        raise PipelineError(
            f"golden.preferred_sources: there is no source {unknown[0]!r}. "
            f"The sources are: {', '.join(records.sources)}."
        )
    ranks = [preferred.index(source) if source in preferred else len(preferred) for source in records.sources]
    return -np.array(ranks, dtype=np.float64)[records.source_numbers]


def _dated(records: Records, fields: Fields, settings: GoldenSettings) -> dict[str, str]:
    """Each source's column that says how new a record is."""
    columns = _all_columns(records, fields)
    names = _called(settings.date_column, columns, "date_column") if settings.date_column else []
    return {source: column for name in names for source, column in columns[name].items()}


def date_formats(records: Records, fields: Fields, settings: GoldenSettings) -> DateFormats:
    """Each source has its own way of writing dates."""
    formats = {}
    for source, column in _dated(records, fields, settings).items():
        written = pd.Series(records.tables[source][column].unique(), dtype="str").str.strip()
        formats[source] = usual_format(clean(written[_iso_days(written).isna()]))
        if _days(written, formats[source]).isna().all() and (written != "").any():
            raise PipelineError(f"golden.date_column: the column {column!r} of {source} holds no dates.")
    return formats


def _iso_days(written: pd.Series) -> pd.Series:
    moments = pd.to_datetime(written, format="ISO8601", errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1).as_unit("s")


def _days(written: pd.Series, usual: str) -> pd.Series:
    """Since 1970."""
    days = _iso_days(written)
    if (unread := days.isna()).any():
        days[unread] = days_since_1970(read_dates(clean(written[unread]), usual))
    return days


def _recency(records: Records, columns: Mapping[str, str], formats: DateFormats) -> Merit:
    """A record without a date counts as oldest."""
    days = np.full(len(records), np.nan)
    for source, column in columns.items():
        codes, distinct = pd.factorize(records.tables[source][column])
        found = _days(pd.Series(distinct, dtype="str").str.strip(), formats[source])
        days[records.source_numbers == records.sources.index(source)] = found.to_numpy()[codes]
    return np.nan_to_num(days, nan=-np.inf)


def _choose(values: pd.Series, entities: Positions, count: int, rule: Rule, merits: Mapping[Rule, Merit]) -> Positions:
    """For each entity, the record that gives its value, or -1."""
    chosen = np.full(count, -1)
    rows = np.flatnonzero((values != "").to_numpy())
    chosen[entities[rows]] = rows
    # Most entities have one record, or records that agree. Only the others need a rule.
    disputed = np.zeros(count, dtype=bool)
    disputed[entities[rows][np.asarray(values.array[rows] != values.array[chosen[entities[rows]]])]] = True
    rows = rows[disputed[entities[rows]]]
    if not len(rows):
        return chosen
    owners = entities[rows]
    codes, distinct = pd.factorize(values.array[rows])
    texts = pd.Series(distinct, dtype="str")
    votes = pd.factorize(owners * len(distinct) + codes)[0]
    lengths = texts.str.strip().str.len().to_numpy()
    merit = {name: by_record[rows] for name, by_record in merits.items()}
    merit |= {"most_common": np.bincount(votes)[votes], "longest": lengths[codes]}
    order = [merit[name] for name in dict.fromkeys([rule, *TIE_BREAKS]) if name in merit]
    left = np.arange(len(rows))
    for measure in (_says_something(texts, lengths)[codes], *order, -rows):
        best, running = np.full(count, -np.inf), measure[left].astype(np.float64)
        np.maximum.at(best, owners[left], running)
        left = left[running == best[owners[left]]]
    chosen[owners[left]] = rows[left]
    return chosen


def _says_something(texts: pd.Series, lengths: NDArray) -> NDArray[np.bool_]:
    says = np.ones(len(texts), dtype=bool)
    doubtful = (lengths <= LONGEST_PLACEHOLDER) & ~texts.str.contains("[0-9]").to_numpy()
    if doubtful.any():
        given = arrow_strings(texts[doubtful])
        says[doubtful] = ~are_placeholders(given, clean(given), may_be_names=True)
    return says
