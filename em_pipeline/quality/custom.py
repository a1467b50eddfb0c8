"""The user's own expectations for a source, from pipeline.yaml.

A table is all text, so Great Expectations sees a blank as null, and numbers or dates where it compares amounts.
"""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from em_pipeline.config.model import Expectation, identifier
from em_pipeline.errors import PipelineError, suggestion
from em_pipeline.quality.checks import lines
from em_pipeline.quality.expectations import validate
from em_pipeline.quality.rules import Check, Rule

ABOUT_AMOUNTS = re.compile(r"_(values|min|max|mean|median|sum|stdev)_to_be_between|z_scores|sum_to_equal")
COLUMN_KEYS = ("column", "column_A", "column_B", "column_list")


def custom_rules(expectations: Sequence[Expectation]) -> list[Rule]:
    return [
        Rule(
            name=identifier(f"{expectation.type}_{number}"),
            description=f"From pipeline.yaml: {_title(expectation)}.",
            blocking=expectation.severity == "blocking",
        )
        for number, expectation in enumerate(expectations, start=1)
    ]


def check_custom(table: pd.DataFrame, expectations: Sequence[Expectation], source: str, where: str) -> list[Check]:
    checks = []
    for place, (rule, expectation) in enumerate(zip(custom_rules(expectations), expectations, strict=True)):
        try:
            cause = _failure(table, expectation)
        except PipelineError as error:
            raise PipelineError(f"pipeline.yaml: `sources.{source}.expectations.{place}`: {error}") from None
        checks.append(rule.outcome(cause and f"{where} fails {_title(expectation)}: {cause}"))
    return checks


def _failure(table: pd.DataFrame, expectation: Expectation) -> str | None:
    arguments = dict(expectation.model_extra or {})
    named = _columns(expectation)
    for column in named:
        if column not in table.columns:
            return f"there is no column {column!r}.{suggestion(column, table.columns)}"
    frame = table if "row_condition" in arguments or not named else table[named]
    frame = frame.where(frame != "").reset_index(drop=True)
    if ABOUT_AMOUNTS.search(expectation.type):
        bounds = {key: arguments[key] for key in ("min_value", "max_value") if arguments.get(key) is not None}
        dated = not all(isinstance(bound, int | float) for bound in bounds.values())
        if dated:
            arguments |= {key: _day(bound, key) for key, bound in bounds.items()}
        for column in named:
            amounts = _days(frame[column]) if dated else pd.to_numeric(frame[column], errors="coerce")
            if rows := list(frame.index[amounts.isna() & frame[column].notna()]):
                return f"{column!r} is not {'an ISO date' if dated else 'a number'} on {lines(table, rows)}."
            frame[column] = amounts
    elif isinstance(arguments.get("value_set"), list):
        arguments["value_set"] = _as_text(arguments["value_set"])
    result = validate(frame, expectation.type, arguments)
    if result.success:
        return None
    if count := result.result.get("unexpected_count"):
        first = lines(table, result.result["partial_unexpected_index_list"][:1])
        return f"{count:,} of {len(table):,} rows do not meet it, the first on {first}."
    return "the table does not meet it." if result.result else "its arguments do not suit the column's values."


def _days(texts: pd.Series) -> pd.Series:
    moments = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    return (moments - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.days


def _day(bound: object, key: str) -> int:
    day = _days(pd.Series([str(bound)])).iloc[0]
    if pd.isna(day):
        raise PipelineError(f"`{key}` must be a number, or a date such as 2024-12-31.")
    return int(day)


def _as_text(values: list[Any]) -> list[str]:
    return [str(value).lower() if isinstance(value, bool) else str(value) for value in values]


def _columns(expectation: Expectation) -> list[str]:
    if expectation.type.startswith("expect_table_"):
        return []
    given = [value for key, value in (expectation.model_extra or {}).items() if key in COLUMN_KEYS]
    return [str(column) for value in given for column in (value if isinstance(value, list) else [value])]


def _title(expectation: Expectation) -> str:
    columns = _columns(expectation)
    return f"{expectation.type} on {', '.join(columns)}" if columns else expectation.type
