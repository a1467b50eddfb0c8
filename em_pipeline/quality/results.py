"""Checks that the results add up, made before anyone sees them. Only a fault or a failing disk can break one."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow.parquet as pq

from em_pipeline.core.rules import Check, Rule

ONE_ROW_AN_ENTITY = Rule(
    name="one_row_an_entity", description="There is one golden record for each entity, and they count every record."
)
TABLES_COMPLETE = Rule(
    name="tables_complete", description="The files hold every record, match and entity that the run has counted."
)
_WHAT_TO_DO = "Nothing was published. Delete the project's .cache/ and run it again; if that does not help, report it."


def check_golden(rows: int, merged_records: int, entities: int, records: int) -> Check:
    problem = (
        f"There are {rows:,} golden records, made of {merged_records:,} records, for {entities:,} entities of "
        f"{records:,} records. {_WHAT_TO_DO}"
    )
    return ONE_ROW_AN_ENTITY.outcome(None if (rows, merged_records) == (entities, records) else problem)


def check_tables(folder: Path, expected_rows: Mapping[str, int]) -> Check:
    for name, expected in expected_rows.items():
        if (written := pq.read_metadata(folder / f"{name}.parquet").num_rows) != expected:
            return TABLES_COMPLETE.outcome(f"The table {name} has {written:,} rows, not {expected:,}. {_WHAT_TO_DO}")
    return TABLES_COMPLETE.outcome()
