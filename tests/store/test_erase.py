"""After `erase`, a record's values are nowhere in the project, and nothing brings them back."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from em_pipeline import PipelineError, Project
from tests.increments.arriving import person, states, write
from tests.projects import configure, contents, edit, entity_ids, invoke, read

FORGOTTEN = {"name": "Zebulon Quixotry", "email": "zq@vanizh.example", "address": "9 Oblyvion Wynd"}
TRACES = ["zebulon", "quixotry", "vanizh", "oblyvion"]


def holders(folder):
    """The files that hold a trace, compressed or not."""
    texts = {name: content.lower() for name, content in contents(folder).items()}
    texts |= {name: pd.read_parquet(folder / name).to_csv().lower().encode() for name in texts if ".parquet" in name}
    return {name for name, text in texts.items() if any(trace.encode() in text for trace in TRACES)}


def test_values_leave_the_log_the_archive_the_cache_and_the_database(project, tmp_path):
    folder = project.folder
    configure(folder, outputs={"url": "sqlite:///results.db"})
    edit(folder / "crm.csv", lambda rows: pd.concat([rows, person(project, 0, id="gone", **FORGOTTEN)]))
    project.run()
    rows = [person(project, 1, id="gone", **FORGOTTEN), person(project, 2, id="stays")]
    project.apply(write(tmp_path / "day.csv", *rows), "crm")
    project.apply(write(tmp_path / "mended.csv", *rows, person(project, 3, id="also stays")), replace="day")
    before = entity_ids(folder)
    assert {name.split("/")[0] for name in holders(folder)} >= {"store", ".cache", "results.db"}

    said = invoke("erase", "crm:gone", "--project", folder).output
    assert f"Still held by {folder / 'crm.csv'}" in said
    assert holders(folder) == {"crm.csv"}
    assert set(before.index) - set(entity_ids(folder).index) == {("crm", "gone")}
    assert entity_ids(folder)["crm", "stays"] == before["crm", "stays"]
    with closing(sqlite3.connect(folder / "results.db")) as database:
        assert database.execute("select count(*) from em_entities").fetchone() == (len(before) - 1,)
    assert states(project) == [("crm/day.csv", "applied")] and not project.backfill().changed

    edit(folder / "crm.csv", lambda rows: rows.assign(phone=rows["phone"].mask(rows["id"] == "gone", "555")))
    project.run()
    project.apply(write(tmp_path / "again.csv", rows[0], person(project, 4, id="new")), "crm")
    assert holders(folder) == {"crm.csv"}
    assert set(entity_ids(folder).index) ^ set(before.index) == {("crm", "gone"), ("crm", "new")}


def test_a_row_without_an_id_stays_erased_with_its_copies_when_the_table_gains_a_column(folder, tmp_path):
    rows = pd.concat([read(folder / "crm.csv").drop(columns="id")[:30], pd.DataFrame([FORGOTTEN] * 2)])
    file, folder = write(tmp_path / "people.csv", rows), tmp_path / "plain"
    assert invoke("match", file, "--project", folder).exit_code == 0
    records = read(folder / "output/records/people.csv")
    Project(folder).erase(("people", records["id"][records["name"] == FORGOTTEN["name"]].iloc[0]))
    write(file, rows.assign(country="US"))
    Project(folder).run()
    assert holders(folder) == set()
    assert len(entity_ids(folder)) == 30


def test_an_unknown_record_erases_nothing(folder):
    before, known = contents(folder), read(folder / "crm.csv")["id"][0]
    with pytest.raises(PipelineError, match="never had a record with the id 'nobody'"):
        Project(folder).erase(f"crm:{known}", "crm:nobody")
    assert contents(folder) == before
