import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import em_pipeline
from em_pipeline import Project
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.stages import publishing
from em_pipeline.resolving.golden_table import Golden
from em_pipeline.writing import slices
from tests.projects import configure, contents, edit, failure, materialize, read


def assert_each_value_is_its_givers(folder):
    golden, sources = (read(folder / f"output/{name}.csv") for name in ("golden", "golden_sources"))
    records = {
        (file.stem, row[0]): row for file in (folder / "output/records").glob("*.csv") for row in read(file).to_numpy()
    }
    givers = sources.groupby(["entity_id", "column"])[["source", "id"]].apply(lambda rows: rows.to_numpy().tolist())
    values = golden.set_index("entity_id").drop(columns="record_count").stack()
    assert set(givers.index) == set(values[values != ""].index)
    for (entity_id, column), keys in givers.items():
        pieces, rows = values[entity_id, column].split("; "), [records[source, id] for source, id in keys]
        assert [row[-1] for row in rows] == [entity_id] * len(pieces)
        assert all(any(piece in row for row in rows) for piece in pieces)
    with closing(sqlite3.connect(folder / "results.db")) as database:
        pd.testing.assert_frame_equal(pd.read_sql("select * from em_golden_sources", database).astype("str"), sources)
    return sources


def test_golden_sources_follow_partitions_erasure_and_a_rename(folder, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_ROWS", 120)
    configure(folder, golden={"rules": {"email": "all"}}, outputs={"url": "sqlite:///results.db"})
    project, crm = Project(folder), read(folder / "crm.csv")
    project.run()
    assert assert_each_value_is_its_givers(folder).duplicated(["entity_id", "column"]).any()

    project.apply(pd.concat([crm[:1].assign(id="A1"), crm[1:3].assign(email="new@example.org")]), "crm")
    giver = assert_each_value_is_its_givers(folder).query("source == 'crm'")["id"].iloc[20]
    project.erase(f"crm:{giver}")
    assert giver not in set(assert_each_value_is_its_givers(folder)["id"])
    project.rename_source("crm", "web")
    assert set(assert_each_value_is_its_givers(folder)["source"]) == {"shop", "web"}


def test_a_golden_record_of_an_entity_that_has_ended_blocks_the_run(folder, monkeypatch):
    plus, before = Golden.plus, contents(folder / "output")
    monkeypatch.setattr(Golden, "plus", lambda self, now, ids, ended, rules: plus(self, now, ids, ended[:0], rules))
    alone = read(folder / "output/records/crm.csv").merge(
        read(folder / "output/golden.csv")[["entity_id", "record_count"]]
    )
    edit(folder / "crm.csv", lambda rows: rows[rows["id"] != alone.query("record_count == '1'")["id"].iloc[0]])
    result = materialize(folder)
    assert [check.check_name for check in result.get_asset_check_evaluations() if not check.passed] == [
        "one_row_an_entity"
    ]
    assert "golden records, made of" in failure(result)
    assert contents(folder / "output") == before


def test_a_table_that_lost_rows_is_not_published(folder, monkeypatch):
    def without_first_rows(table, *where):
        slices.write_slices((part[1:] for part in table), *where)

    before = contents(folder / "output")
    monkeypatch.setattr(publishing, "write_slices", without_first_rows)
    configure(folder, golden={"default": "longest"})
    result = materialize(folder)
    assert [check.check_name for check in result.get_asset_check_evaluations() if not check.passed] == [
        "tables_complete"
    ]
    assert "The table entities has" in failure(result)
    assert contents(folder / "output") == before


def test_match_takes_golden_settings_and_returns_the_new_tables():
    people = pd.DataFrame({"id": [1, 2, 3], "name": ["Ann Lee", "Ann Lee", "Bo Tan"], "note": ["a", "b", "c"]})
    results = em_pipeline.match(people, ignore=["note"], golden={"rules": {"note": "all"}, "together": [("name",)]})
    assert results.golden["note"].tolist() == ["a; b", "c"]
    assert results.golden_sources.query("column == 'note'")["id"].tolist() == ["1", "2", "3"]
    assert (results.summary["entities"], len(results.possible_matches), results.best_matches) == (2, 0, None)
    with pytest.raises(PipelineError, match="together"):
        em_pipeline.match(people, golden={"togther": [["name", "note"]]})


def test_columns_may_have_the_names_that_the_store_uses():
    names = ["key", "source", "text", "columns", "cell.key"]
    rows = pd.DataFrame({"id": ["1", "2"], **{name: [f"Ann {name}", f"Bob {name}"] for name in names}})
    golden = em_pipeline.match(rows).golden
    assert golden[names].equals(rows[names])
