"""Tables from other libraries than pandas."""

import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from em_pipeline import PipelineError, match
from em_pipeline.reading.frames import read_frame
from tests.increments.arriving import emails, person
from tests.projects import read

TYPED = {
    "id": ([2**62 + 1, None], ["4611686018427387905", ""]),
    "name": (["Zoë", None], ["Zoë", ""]),
    "price": ([12.0, float("nan")], ["12", ""]),
    "exact": ([Decimal("1.50"), None], ["1.50", ""]),
    "born": ([date(1990, 1, 2), None], ["1990-01-02", ""]),
    "seen": ([datetime(2024, 1, 2, 3, 4), None], ["2024-01-02 03:04:00", ""]),
    "tags": ([["a", "b"], None], ["a, b", ""]),
    "paid": ([True, None], ["true", ""]),
}


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pa.record_batch])
def test_typed_columns_become_the_text_that_a_person_would_write(make):
    table = read_frame(make({name: values for name, (values, _) in TYPED.items()}))
    assert table.to_dict("list") == {name: texts for name, (_, texts) in TYPED.items()}


def test_categories_and_a_saved_index_are_read_as_from_pandas():
    kinds = pl.DataFrame({"kind": pl.Series(["b", None, "a"], dtype=pl.Categorical)})
    assert read_frame(kinds)["kind"].tolist() == ["b", "", "a"]
    filtered = pd.DataFrame({"name": ["Ann", "Bo", "Cy"]}, index=[7, 3, 4])
    assert read_frame(pa.table(filtered)).equals(read_frame(filtered))


def test_match_links_polars_with_pyarrow_as_it_does_files(first_run):
    crm, shop = (read(first_run / f"{name}.csv") for name in ("crm", "shop"))
    results = match({"crm": pl.from_pandas(crm), "shop": pa.table(shop)})
    assert results.entities.equals(pd.read_parquet(first_run / "output/entities.parquet"))


def test_apply_takes_them_too(project):
    project.apply(pl.from_pandas(person(project, 0, id="polars")), "crm")
    project.apply(pa.table(person(project, 1, id="arrow")), "crm")
    assert {"polars", "arrow"} <= set(emails(project).index)


@pytest.mark.parametrize("given", [pl.LazyFrame({"id": [1]}), pl.Series([1]), [{"id": 1}]])
def test_what_is_no_table_is_a_message(given):
    with pytest.raises(PipelineError, match="polars"):
        match(given)
    with pytest.raises(PipelineError, match="not a pandas, polars or pyarrow table"):
        read_frame(given)


def test_polars_is_never_imported():
    code = "import sys, em_pipeline.api.frames, em_pipeline.definitions; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
