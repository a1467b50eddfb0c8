import os
import re

import pandas as pd
import pytest

import em_pipeline
from em_pipeline.demo.data import write_sample
from tests.projects import configure, contents, entity_ids, invoke, read, start


def test_the_demo_is_accurate_and_says_little(tmp_path):
    process = start("demo", cwd=tmp_path)
    said = process.communicate()[0]
    assert process.returncode == 0, said
    assert float(re.search(r"F1 ([\d.]+)%", said)[1]) > 90
    assert "demo/output/golden.csv" in said
    assert len(said.splitlines()) < 20


def test_the_files_of_output_agree_with_each_other_and_with_the_sources(folder):
    matches, ids, golden = read(folder / "output/matches.csv"), entity_ids(folder), read(folder / "output/golden.csv")
    assert list(matches) == ["left_source", "left_id", "right_source", "right_id", "score"]
    assert len(matches) > 80
    assert all(ids[row.left_source, row.left_id] == ids[row.right_source, row.right_id] for row in matches.itertuples())
    assert golden.set_index("entity_id")["record_count"].astype(int).to_dict() == ids.value_counts().to_dict()
    assert set(read(folder / "output/changes.csv").query("change == 'created'")["entity_id"]) == set(ids)
    for source, id_column in (("crm", "id"), ("shop", "customer_id")):
        given = read(folder / f"{source}.csv").sort_values(id_column, ignore_index=True)
        rows = pd.read_parquet(folder / f"output/records/{source}.parquet")
        pd.testing.assert_frame_equal(rows.drop(columns="entity_id"), given)
        assert list(rows["entity_id"].astype(str)) == list(ids[source][given[id_column]])
    written = [path for path in (folder / "output/").rglob("*.csv")]
    assert all(len(read(path)) == len(pd.read_parquet(path.with_suffix(".parquet"))) for path in written)


def test_neither_the_hash_seed_nor_the_order_of_files_and_rows_changes_a_result(folder, tmp_path):
    for source in ("crm", "shop"):
        read(folder / f"{source}.csv").sample(frac=1, random_state=1).to_csv(tmp_path / f"{source}.csv", index=False)
    process = start(
        "match", "shop.csv", "crm.csv", "--project", "p", cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    assert "Matches:" in process.communicate()[0]
    for name in ("matches", "entities", "golden"):
        assert (tmp_path / f"p/output/{name}.csv").read_bytes() == (folder / f"output/{name}.csv").read_bytes()


def test_frames_give_the_same_results_as_files(folder):
    results = em_pipeline.match({source: read(folder / f"{source}.csv") for source in ("crm", "shop")})
    for name in ("matches", "entities", "golden"):
        pd.testing.assert_frame_equal(getattr(results, name), pd.read_parquet(folder / f"output/{name}.parquet"))


def test_frames_take_labels_and_keep_a_column_called_entity_id():
    people = pd.DataFrame({"key": [1, 2, 3], "name": ["Ann Lee", "Bo Ek", "Cy Fox"], "entity_id": ["a", "b", "c"]})
    results = em_pipeline.match(people, id="key", labels=pd.DataFrame({"left_id": [1], "right_id": [3], "label": [1]}))
    assert results.matches[["left_id", "right_id"]].to_numpy().tolist() == [["1", "3"]]
    assert list(results.records["table1"]) == ["key", "name", "entity_id_2", "entity_id"]


def test_an_error_about_a_frame_names_no_file():
    with pytest.raises(
        em_pipeline.PipelineError, match=r"^table1: the id column 'id' has repeated values, on rows 1, 2"
    ):
        em_pipeline.match(pd.DataFrame({"id": [1, 1], "name": ["a", "b"]}))
    with pytest.raises(em_pipeline.PipelineError, match="Did you mean `threshold`"):
        em_pipeline.match(pd.DataFrame({"name": ["a"]}), treshold=0.5)


def test_a_table_without_ids_gets_them_from_its_content(tmp_path):
    (tmp_path / "客户 list.csv").write_text("name,city\nAnn Lee,Oslo\nBo Ek,Lund\nAnn Lee,Oslo\n", "utf-8")
    assert invoke("match", tmp_path / "客户 list.csv", "--project", tmp_path).exit_code == 0
    rows = read(tmp_path / "output/records/客户 list.csv")
    assert list(rows) == ["id", "name", "city", "entity_id"]
    assert rows["id"].is_unique
    assert rows.groupby("name")["entity_id"].nunique().tolist() == [1, 1] and rows["entity_id"].nunique() == 2


def test_flags_become_the_projects_settings(tmp_path):
    sources = write_sample(tmp_path, people=60).sources
    flags = ["--id", "shop=customer_id", "--id", "id", "--threshold", "0.9", "--epochs", "0", "--deduplicate"]
    assert "from a score of 0.90" in invoke("match", *sources, "--project", tmp_path, *flags).output
    config = em_pipeline.Project(tmp_path).config
    assert [source.id for source in config.sources.values()] == ["id", "customer_id"]
    assert config.matching.model_dump(exclude_defaults=True) == {"threshold": 0.9, "epochs": 0, "deduplicate": True}


def test_evaluate_agrees_with_counting_by_hand(folder):
    pairs = [
        set(map(tuple, read(folder / name)[["left_id", "right_id"]].to_numpy()))
        for name in ("output/matches.csv", "truth.csv")
    ]
    f1 = 2 * len(pairs[0] & pairs[1]) / (len(pairs[0]) + len(pairs[1]))
    assert f"F1 {f1:.1%}" in invoke("evaluate", folder / "truth.csv", "--project", folder).output


def test_an_expected_error_is_a_message_and_status_repeats_it(folder):
    assert "Last run: succeeded" in invoke("status", "--project", folder).output
    (folder / "crm.csv").unlink()
    before = contents(folder / "output")
    process = start("run", cwd=folder)
    said = process.communicate()[0]
    assert process.returncode == 1
    assert "Traceback" not in said and "`sources.crm.path`: there is no file" in said
    status = invoke("status", "--project", folder)
    assert status.exit_code == 1
    assert all(part in status.output for part in ("Last run: failed", "there is no file", "Results: published"))
    assert contents(folder / "output") == before


def test_a_users_own_output_folder_is_never_replaced(tmp_path):
    (tmp_path / "output").mkdir()
    (tmp_path / "output/thesis.txt").write_text("mine")
    (tmp_path / "a.csv").write_text("id,name\n1,Ann\n")
    assert "em-pipeline did not make it" in invoke("match", tmp_path / "a.csv", "--project", tmp_path).output
    assert contents(tmp_path / "output") == {"thesis.txt": b"mine"}


def test_matching_other_files_does_not_quietly_replace_a_project(folder):
    before = contents(folder)
    assert "has the source shop" in invoke("match", folder / "crm.csv", "--project", folder).output
    assert contents(folder) == before
    assert invoke("match", folder / "crm.csv", "--project", folder, "--accept").exit_code == 0
    assert [path.name for path in (folder / "output/records").glob("*.csv")] == ["crm.csv"]


def test_a_sqlite_file_is_relative_to_the_project(folder):
    configure(folder, outputs={"url": "sqlite:///results.db"})
    em_pipeline.Project(folder).run()
    assert len(pd.read_sql("select * from em_entities", f"sqlite:///{folder}/results.db")) == len(entity_ids(folder))


def test_a_plain_run_imports_no_library_that_it_does_not_use(first_run, tmp_path):
    files = [first_run / "crm.csv", first_run / "shop.csv"]
    process = start("match", *files, "--project", tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[0].splitlines()}
    assert process.returncode == 0 and "dagster" in imported
    assert not imported & {"great_expectations", "torch", "transformers", "gensim", "lightgbm", "polars", "fastapi"}


def test_match_says_how_it_takes_another_id_column(tmp_path):
    (tmp_path / "people.csv").write_text("id,name\n1,Ann\n1,Bo\n")
    said = invoke("match", tmp_path / "people.csv", "--project", tmp_path / "project").output
    assert "or name another column with --id people=COLUMN." in said
