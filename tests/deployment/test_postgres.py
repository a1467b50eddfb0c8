import shutil

import pandas as pd
import pytest
import sqlalchemy as sa

from em_pipeline import PipelineError, Project
from tests.postgres_server import free_port
from tests.projects import computed, configure, contents, entity_ids, failure, history_text, invoke, materialize, read


@pytest.fixture
def database(postgres_url, monkeypatch):
    monkeypatch.setenv("DATABASE", postgres_url)
    return sa.create_engine(sa.make_url(postgres_url).set(drivername="postgresql+psycopg2"), poolclass=sa.NullPool)


def test_sources_results_and_dagsters_storage_in_postgres(folder, database):
    for source in ("crm", "shop"):
        read(folder / f"{source}.csv").to_sql(source, database, index=False)
    shutil.rmtree(folder / "store/dagster")
    configure(
        folder,
        sources={
            "crm": {"url": "${DATABASE}", "table": "crm"},
            "shop": {"url": "${DATABASE}", "query": "select * from shop"},
        },
        outputs={"url": "${DATABASE}", "schema": "matched"},
        dagster={"postgres_url": "${DATABASE}"},
    )
    assert computed(materialize(folder)) == {"raw/crm", "raw/shop", "sql_tables"}  # the same rows as the files had

    gone = entity_ids(folder)["crm"].index[0]
    with database.begin() as connection:
        connection.execute(sa.text("delete from crm where id = :id"), {"id": gone})
    Project(folder).run()
    assert ("crm", gone) not in entity_ids(folder)
    for name in ("entities", "matches"):
        published = pd.read_sql(f"select * from matched.em_{name}", database)
        stored = pd.read_parquet(folder / f"output/{name}.parquet")
        assert sorted(published.to_numpy().tolist()) == sorted(stored.to_numpy().tolist())
    assert "sql_tables" not in computed(materialize(folder))

    assert pd.read_sql("select status from runs", database)["status"].tolist() == ["SUCCESS"] * 3
    assert not list(folder.rglob("*.db"))
    password = database.url.password
    assert password not in history_text(folder)
    assert not [name for name, content in contents(folder).items() if password.encode() in content]


def test_publishing_is_tried_again_once_the_database_is_back(folder, database, monkeypatch):
    configure(folder, outputs={"url": "${DATABASE}"})
    with monkeypatch.context() as patch:
        patch.setenv("DATABASE", f"postgresql://me:hunter2@127.0.0.1:{free_port()}/results")
        assert "Cannot publish the results" in failure(materialize(folder))
    assert "hunter2" not in history_text(folder) + invoke("status", "--project", folder).output
    assert computed(materialize(folder)) == {"sql_tables"}
    assert len(pd.read_sql("select * from em_records_crm", database)) == len(read(folder / "crm.csv"))


def test_rows_read_before_a_failed_read_do_not_pass_as_fresh(folder, database, monkeypatch):
    read(folder / "crm.csv").to_sql("crm", database, index=False)
    configure(folder, sources={"crm": {"url": "${DATABASE}", "table": "crm"}, "shop": "shop.csv"})
    assert materialize(folder, "raw/crm").success
    assert materialize(folder, "records").success
    monkeypatch.setenv("DATABASE", f"postgresql://me@127.0.0.1:{free_port()}/crm")
    assert "Connection refused" in failure(materialize(folder, "raw/crm"))
    assert "raw/crm is out of date" in failure(materialize(folder, "records"))


def test_unreachable_storage_is_a_message(folder):
    configure(folder, dagster={"postgres_url": f"postgresql://me:hunter2@127.0.0.1:{free_port()}/dagster"})
    with pytest.raises(PipelineError, match=r"Cannot open Dagster's storage.*Connection refused") as raised:
        Project(folder).run()
    assert "hunter2" not in str(raised.value)
