import pandas as pd
import pytest

from em_pipeline import PipelineError
from em_pipeline.config.model import Expectation
from em_pipeline.quality.custom import check_custom

TABLE = pd.DataFrame(
    {"age": ["9", "", "30"], "day": ["2020-01-01", "", "2024-01-01"]}, pd.Index([2, 3, 4], name="line")
)


@pytest.mark.parametrize(
    ("expectation", "problem"),
    [
        ({"type": "expect_column_values_to_not_be_null", "column": "age"}, "the first on line 3"),
        ({"type": "expect_column_values_to_not_be_null", "column": "age", "mostly": 0.5}, None),
        ({"type": "expect_column_values_to_be_between", "column": "age", "min_value": 5, "max_value": 100}, None),
        ({"type": "expect_column_values_to_be_between", "column": "age", "max_value": 20}, "the first on line 4"),
        (
            {"type": "expect_column_values_to_be_between", "column": "day", "max_value": 20},
            "not a number on lines 2, 4",
        ),
        ({"type": "expect_column_values_to_be_between", "column": "day", "min_value": "2021-01-01"}, "line 2"),
        ({"type": "expect_column_values_to_be_in_set", "column": "age", "value_set": [9, 30]}, None),
        ({"type": "expect_column_mean_to_be_between", "column": "age", "min_value": 19, "max_value": 20}, None),
        ({"type": "expect_table_row_count_to_be_between", "min_value": 10}, "the table does not meet it"),
        ({"type": "expect_column_values_to_be_unique", "column": "aeg"}, "no column 'aeg'. Did you mean `age`?"),
    ],
)
def test_expectations_see_blanks_and_numbers_in_text(expectation, problem):
    (check,) = check_custom(TABLE, [Expectation(**expectation)], "a", "a.csv")
    assert check.problem is None if problem is None else problem in check.problem


@pytest.mark.parametrize(
    ("expectation", "message"),
    [
        (
            {"type": "expect_column_values_to_be_uniqe", "column": "age"},
            "Did you mean `expect_column_values_to_be_unique`",
        ),
        ({"type": "expect_column_values_to_be_unique", "column": "age", "mostley": 1}, "Did you mean `mostly`"),
    ],
)
def test_a_mistaken_expectation_names_its_key(expectation, message):
    with pytest.raises(PipelineError, match=f"sources.a.expectations.0.*{message}"):
        check_custom(TABLE, [Expectation(**expectation)], "a", "a.csv")


AMOUNTS = pd.DataFrame(
    {
        "low": ["9", "10", "12.50"],
        "high": ["100", "200", "1000"],
        "same": ["9.0", "10", "12.5"],
        "code": ["09", "10", "12.50"],
        "typo": ["9", "100", "n/a"],
        "name": ["Ann", "Bo", "Cy"],
        "paid": ["TRUE", "false", "True"],
        "seen": ["2024-01-31T09:00+02:00", "2024-01-31T08:00Z", "2024-02-01"],
    },
    pd.Index([2, 3, 4], name="line"),
)
HIGH_AND_LOW, LOW_AND_HIGH = {"column_A": "high", "column_B": "low"}, {"column_B": "high", "column_A": "low"}
MEDIAN = {"quantiles": [0.5], "value_ranges": [[150, 250]]}


@pytest.mark.parametrize(
    ("kind", "arguments", "problem"),
    [
        ("pair_values_a_to_be_greater_than_b", HIGH_AND_LOW, None),
        ("pair_values_a_to_be_greater_than_b", LOW_AND_HIGH, "3 of 3 rows"),
        ("pair_values_to_be_equal", {"column_A": "low", "column_B": "same"}, None),
        ("pair_values_to_be_equal", {"column_A": "low", "column_B": "code"}, "1 of 3 rows"),
        ("pair_values_to_be_in_set", LOW_AND_HIGH | {"value_pairs_set": [[9, 100], [10, 200], [12.5, 1000]]}, None),
        ("pair_values_to_be_in_set", LOW_AND_HIGH | {"value_pairs_set": [[9, 100], [10, 200]]}, "on line 4"),
        ("values_to_be_increasing", {"column": "low"}, None),
        ("values_to_be_increasing", {"column": "name"}, None),
        ("values_to_be_increasing", {"column": "seen", "strictly": True}, None),
        ("values_to_be_increasing", {"column": "typo"}, "'typo' is not a number on line 4"),
        ("values_to_be_decreasing", {"column": "low"}, "2 of 3 rows"),
        ("values_to_be_in_set", {"column": "paid", "value_set": [True, False]}, None),
        ("values_to_not_be_in_set", {"column": "low", "value_set": [12.5]}, "on line 4"),
        ("values_to_not_be_outliers", {"column": "low", "method": "iqr", "multiplier": 3}, None),
        ("quantile_values_to_be_between", {"column": "high", "quantile_ranges": MEDIAN}, None),
        ("proportion_of_unique_values_to_be_between", {"column": "name", "min_value": 0.9}, None),
        ("proportion_of_non_null_values_to_be_between", {"column": "name", "max_value": 0.9}, "does not meet it"),
    ],
)
def test_values_are_compared_as_what_they_mean(kind, arguments, problem):
    (check,) = check_custom(AMOUNTS, [Expectation(type=f"expect_column_{kind}", **arguments)], "a", "a.csv")
    assert check.problem is None if problem is None else problem in check.problem
