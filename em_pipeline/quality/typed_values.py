"""A table is all text. An expectation is shown numbers or dates wherever text would compare wrongly: 100 before 9."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from em_pipeline.core.errors import PipelineError

ABOUT_AMOUNTS = re.compile(
    r"column_(values|min|max|mean|median|sum|stdev|quantile_values)_to_be_between|z_scores|sum_to_equal|outliers"
)
ABOUT_ORDER = re.compile(r"greater_than|increasing|decreasing")
ABOUT_EQUALITY = re.compile(r"values_to_be_equal")
CODE = r"\s*(0\d|\d{16})"  # digits that a number would not keep
MOST = 0.5  # the share of values that makes a column one of numbers or of dates
DAY = pd.Timedelta(days=1)


class NotComparableError(Exception):
    def __init__(self, column: str, kind: str, rows: list[int]) -> None:
        self.column, self.kind, self.rows = column, kind, rows


def typed(frame: pd.DataFrame, columns: list[str], kind: str, given: dict[str, Any]) -> tuple[pd.DataFrame, dict]:
    """The frame, whose blanks are null, and the arguments, as the expectation of this `kind` should see them."""
    cells = pd.concat([frame[column] for column in columns]).dropna() if columns else pd.Series(dtype="str")
    partition = given.get("partition_object")
    partition = partition if isinstance(partition, dict) else {}
    if ABOUT_AMOUNTS.search(kind) or "bins" in partition:
        bounds = {key: given[key] for key in ("min_value", "max_value") if given.get(key) is not None}
        if all(isinstance(bound, int | float) for bound in bounds.values()):
            return _as_numbers(frame, columns), given
        days = _as_days(frame, columns)
        whole_days = days.assign(**{column: days[column] // 1 for column in columns})
        return whole_days, given | {key: _day(bound, key) for key, bound in bounds.items()}
    if ABOUT_ORDER.search(kind):
        if _numbers(cells).notna().mean() >= MOST:
            return _as_numbers(frame, columns), given
        return (_as_days(frame, columns) if _days(cells).notna().mean() >= MOST else frame), given
    if ABOUT_EQUALITY.search(kind) and _numbers(cells).notna().all() and not cells.str.match(CODE).any():
        return _as_numbers(frame, columns), given
    if isinstance(members := given.get("value_set"), list):
        return _spelled_as(frame, columns, members), given | {"value_set": _texts(members)}
    if isinstance(members := partition.get("values"), list):
        return _spelled_as(frame, columns, members), given | {
            "partition_object": partition | {"values": _texts(members)}
        }
    if isinstance(pairs := given.get("value_pairs_set"), list) and all(isinstance(pair, list) for pair in pairs):
        for column, members in zip(columns, zip(*pairs, strict=False), strict=False):
            frame = _spelled_as(frame, [column], members)
        return frame, given | {"value_pairs_set": [tuple(_texts(pair)) for pair in pairs]}
    return frame, given


def _as_numbers(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return frame.assign(**{name: _whole(frame[name], _numbers(frame[name]), "a number") for name in columns})


def _as_days(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return frame.assign(**{name: _whole(frame[name], _days(frame[name]), "an ISO date") for name in columns})


def _whole(texts: pd.Series, converted: pd.Series, kind: str) -> pd.Series:
    if rows := list(texts.index[converted.isna() & texts.notna()]):
        raise NotComparableError(str(texts.name), kind, rows)
    return converted


def _numbers(texts: pd.Series) -> pd.Series:
    return pd.to_numeric(texts, errors="coerce")


def _days(texts: pd.Series) -> pd.Series:
    """Since 1970, with the time of day as a fraction."""
    moments = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, tz="UTC").as_unit("s")) / DAY


def _day(bound: object, key: str) -> int:
    day = _days(pd.Series([str(bound)])).iloc[0]
    if pd.isna(day):
        raise PipelineError(f"`{key}` must be a number, or a date such as 2024-12-31.")
    return int(day // 1)


def _spelled_as(frame: pd.DataFrame, columns: list[str], members: Iterable[Any]) -> pd.DataFrame:
    """A cell that means one of a set's numbers or truth values is spelled as that is: 12.50 as 12.5, TRUE as true."""
    members = list(members)
    numbers = {member: _text(member) for member in members if type(member) in (int, float)}
    truths = {_text(member): _text(member) for member in members if isinstance(member, bool)}
    texts = [member for member in members if isinstance(member, str)]

    def spelled(cells: pd.Series) -> pd.Series:
        meant = _numbers(cells).map(numbers).astype("str").fillna(cells.str.lower().map(truths).astype("str"))
        return cells.where(meant.isna() | cells.isin(texts), meant)

    return frame.assign(**{column: spelled(frame[column]) for column in columns})


def _texts(members: Iterable[Any]) -> list[str]:
    return list(map(_text, members))


def _text(member: Any) -> str:
    return str(member).lower() if isinstance(member, bool) else str(member)
