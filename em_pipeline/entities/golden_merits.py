"""What golden rules know of a record as a whole: how new it is, and how much its source is preferred."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from em_pipeline.config.golden import GoldenSettings, Rule
from em_pipeline.core.errors import PipelineError
from em_pipeline.entities.golden_columns import Columns, called
from em_pipeline.records.dates import days_since_1970, read_dates, usual_format
from em_pipeline.records.table import Records
from em_pipeline.records.text import clean

DateFormats = dict[str, str]  # by source
Merit = NDArray[np.float64]  # higher is better


def merits_of_records(
    records: Records, columns: Columns, settings: GoldenSettings, preferred_sources: list[str], formats: DateFormats
) -> dict[Rule, Merit]:
    """For each rule that the settings make possible."""
    merits: dict[Rule, Merit] = {}
    if preferred_sources:
        merits["preferred_source"] = _preference(records, preferred_sources)
    if settings.date_column is not None:
        merits["newest"] = _recency(records, _dated(columns, settings), formats)
    return merits


def _preference(records: Records, preferred: list[str]) -> Merit:
    ranks = [preferred.index(source) if source in preferred else len(preferred) for source in records.sources]
    return -np.array(ranks, dtype=np.float64)[records.source_numbers]


def _dated(columns: Columns, settings: GoldenSettings) -> dict[str, str]:
    """Each source's column that says how new a record is."""
    names = called(settings.date_column, columns, "date_column") if settings.date_column else []
    return {source: column for name in names for source, column in columns[name].by_source.items()}


def date_formats(records: Records, columns: Columns, settings: GoldenSettings) -> DateFormats:
    """Each source has its own way of writing dates."""
    formats = {}
    for source, column in _dated(columns, settings).items():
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
