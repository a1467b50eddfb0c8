"""Records keep their ids and their partitions when a source changes its shape, or else the run stops."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline import PipelineError, Project
from em_pipeline.config.model import Guards
from em_pipeline.quality.guards import guard_ids, id_turnover
from em_pipeline.reading.identity import renamed_columns, with_known_ids
from em_pipeline.reading.ids import keyed
from em_pipeline.records.log import RecordLog
from em_pipeline.store.answers import Answer
from em_pipeline.store.data_files import DataFiles
from em_pipeline.store.log import LogIndex, Snapshot
from tests.increments.arriving import states
from tests.projects import configure, contents, edit, entity_ids, invoke, read

PEOPLE = pd.DataFrame(
    {"full name": ["Ann", "Bo", "Cy", "Ann"], "city": ["Oslo", "Lund", "Bern", "Oslo"], "vip": ["y", "n", "n", "y"]}
)
RESHAPED = {
    "capitals": lambda rows: rows.rename(columns=str.upper),
    "punctuation": lambda rows: rows.rename(columns={"full name": "FullName"}),
    "another word": lambda rows: rows.rename(columns={"city": "town"}),
    "all other words": lambda rows: rows.rename(columns={"full name": "a", "city": "b", "vip": "c"}),
    "a new column": lambda rows: rows.assign(note="x"),
    "a lost column": lambda rows: rows.drop(columns="vip"),
}


def refreshed(log, table):
    return log.with_snapshot("a", table, Snapshot(version="", id_column=None, columns=list(table), rows=len(table)))


@pytest.mark.parametrize("change", RESHAPED)
def test_partitions_follow_the_columns(tmp_path, change):
    table = PEOPLE.set_axis(list("1234"))
    arrived = pd.DataFrame([["", "", ""], ["Di", "Rome", "n"]], ["1", "5"], table.columns)
    log = refreshed(RecordLog(DataFiles(tmp_path), LogIndex()), table).with_partition(
        "a", "p", arrived, np.array([True, False]), "c"
    )
    log = refreshed(log, RESHAPED[change](table))
    assert list(log.records.tables["a"].index) == list("2345")
    assert log.records.tables["a"].loc["5"].tolist()[:2] == ["Di", "Rome"]
    assert log.index.receipts["p"].content == "c"


@pytest.mark.parametrize("change", RESHAPED)
def test_rows_without_ids_keep_the_ones_they_were_given(change):
    before = keyed(PEOPLE, None)
    after = with_known_ids(keyed(RESHAPED[change](PEOPLE), None), before)
    assert list(after.index) == list(before.index)


def test_a_column_that_a_partition_brought_shows_once_the_source_has_it(tmp_path):
    table = PEOPLE.set_axis(list("1234"))
    log = refreshed(RecordLog(DataFiles(tmp_path), LogIndex()), table)
    log = log.with_partition("a", "p", table[:1].assign(note="early"), np.array([False]))
    assert "note" not in log.records.tables["a"]
    assert refreshed(log, table.assign(note="late")).records.tables["a"]["note"].tolist() == ["early", *["late"] * 3]


def test_a_column_of_other_values_is_no_renamed_one():
    swapped = PEOPLE.drop(columns="vip").assign(member=["n", "y", "n", "n"])
    assert renamed_columns(PEOPLE, swapped, by_id=True) == renamed_columns(PEOPLE, swapped, by_id=False) == {}


ROWS = st.lists(st.lists(st.sampled_from(["", "x", "y"]), min_size=2, max_size=2), min_size=1, max_size=12)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(ROWS, ROWS)
def test_a_known_id_goes_only_to_an_equal_row_and_whatever_the_order(first, second):
    first, second = (pd.DataFrame(rows, columns=["old", "new"], dtype="str") for rows in (first, second))
    known = with_known_ids(keyed(first, None), keyed(first[["old"]], None))
    now, turned = (with_known_ids(keyed(rows, None), known).sort_index() for rows in (second, second[::-1]))
    assert now.index.is_unique and now.equals(turned)
    both = now.index.intersection(known.index)
    assert now.loc[both].equals(known.loc[both])
    assert len(both) == np.minimum(*first.value_counts().align(second.value_counts(), fill_value=0)).sum()


def test_headers_in_capitals_leave_the_partitions_whole(project):
    crm = read(project.folder / "crm.csv")
    project.apply(pd.concat([crm[:1].assign(_deleted="true"), crm[1:2].assign(id="new")]), "crm")
    before = read(project.folder / "output/records/crm.csv").drop(columns="entity_id")
    edit(project.folder / "crm.csv", RESHAPED["capitals"])
    project.run(accept=True)
    assert (
        read(project.folder / "output/records/crm.csv").drop(columns="entity_id").equals(RESHAPED["capitals"](before))
    )
    assert states(project) == [("crm/frame.parquet", "applied")]


def test_a_source_without_ids_gains_a_column(tmp_path, first_run, caplog):
    rows = read(first_run / "crm.csv")[:30].drop(columns="id")
    rows.to_csv(tmp_path / "people.csv", index=False)
    assert invoke("match", tmp_path / "people.csv", "--project", tmp_path).exit_code == 0
    project = Project(tmp_path)
    project.apply(rows[:1].assign(_deleted="true"))
    before = entity_ids(tmp_path)
    (_, one), (_, other) = before.index[:2]
    project.answers.add(
        [Answer(left_source="people", left_id=one, right_source="people", right_id=other, label="different")]
    )

    wider = rows.assign(segment="retail")
    wider.to_csv(tmp_path / "people.csv", index=False)
    assert project.run().published.manifest.stages["labels"].facts["dormant"] == 0
    assert entity_ids(tmp_path).equals(before)

    gone = read(tmp_path / "output/records/people.csv").query("id == @one").drop(columns=["id", "entity_id"])
    project.apply(gone.assign(_deleted="true"))
    assert set(before.index) - set(entity_ids(tmp_path).index) == {("people", one)}
    assert "labels that lie dormant, as a record is gone: 1" in caplog.text


def test_a_renamed_source_is_stopped_and_the_advice_works(folder):
    before = contents(folder / "output")
    (folder / "crm.csv").rename(folder / "customers.csv")
    configure(folder, sources={"customers": "customers.csv", "shop": "shop.csv"})
    with pytest.raises(PipelineError, match=r"no longer has the source crm.*rename-source"):
        Project(folder).run()
    configure(folder, sources={"crm": "customers.csv", "shop": "shop.csv"})
    Project(folder).run()
    assert contents(folder / "output") == before


@pytest.mark.parametrize(
    ("now", "problem"),
    [
        (range(100), "has 100 of its ids in another spelling"),
        ([7, *(f"{number:05}" for number in range(100) if number != 7)], "has 1 of its ids in another spelling"),
        ([f"{number:05}" for number in range(30, 130)], "has new ids in place of 30 of its 100"),
        ([f"{number:05}" for number in range(10, 500)], None),
        ([f"{number:05}" for number in range(50)], None),  # that is another guard's
    ],
)
def test_the_guard_on_ids(now, problem):
    turnover = id_turnover(pd.Index(map(str, now)), pd.Index(f"{number:05}" for number in range(100)))
    check = guard_ids("a", turnover, Snapshot(version="", id_column="id", columns=["id"], rows=100), Guards())
    assert problem in check.problem if problem else check.problem is None
