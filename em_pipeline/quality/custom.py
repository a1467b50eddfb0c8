"""The user's own expectations for a source, from pipeline.yaml. Great Expectations sees a blank as null."""

from collections.abc import Sequence

import pandas as pd

from em_pipeline.config.model import Expectation, identifier
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.core.rules import Check, Rule
from em_pipeline.quality.checks import lines
from em_pipeline.quality.expectations import validate
from em_pipeline.quality.typed_values import NotComparableError, typed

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
    frame = table if "row_condition" in arguments or not named else table[list(dict.fromkeys(named))]
    frame = frame.where(frame != "").reset_index(drop=True)
    try:
        frame, arguments = typed(frame, named, expectation.type, arguments)
    except NotComparableError as error:
        return f"{error.column!r} is not {error.kind} on {lines(table, error.rows)}."
    result = validate(frame, expectation.type, arguments)
    if result.success:
        return None
    if count := result.result.get("unexpected_count"):
        first = lines(table, result.result["partial_unexpected_index_list"][:1])
        return f"{count:,} of {len(table):,} rows do not meet it, the first on {first}."
    return "the table does not meet it." if result.result else "its arguments do not suit the column's values."


def _columns(expectation: Expectation) -> list[str]:
    if expectation.type.startswith("expect_table_"):
        return []
    arguments = expectation.model_extra or {}
    given = [arguments[key] for key in COLUMN_KEYS if key in arguments]
    return [str(column) for value in given for column in (value if isinstance(value, list) else [value])]


def _title(expectation: Expectation) -> str:
    columns = _columns(expectation)
    return f"{expectation.type} on {', '.join(columns)}" if columns else expectation.type
