"""A project in containers that share only MinIO and PostgreSQL ends where a local one does."""

import io
import json
import os
import shutil

import pandas as pd
import sqlalchemy as sa

from em_pipeline import Project
from em_pipeline.reading.bucket import Bucket
from tests.increments.arriving import person, write
from tests.projects import configure, edit, read, start
from tests.storage.support import objects

SETTINGS = """
sources:
  crm: {bucket}/exports/crm.csv
  shop: {bucket}/exports/shop-*.csv
storage: {bucket}/project
inbox: {{path: {bucket}/inbox, settle_seconds: 0}}
outputs: {{path: {bucket}/results}}
dagster:
  postgres_url: ${{DAGSTER_DATABASE_URL}}
"""
MODELS = ("fine_tuned_model", "tuned_threshold")


def test_three_nights_and_two_partitions(folder, bucket, postgres_url, tmp_path):
    configure(folder, inbox={"settle_seconds": 0})
    local, shared = Project(folder), Bucket(bucket)

    def in_a_container(command):
        (home := tmp_path / "container").mkdir()
        (home / "pipeline.yaml").write_text(SETTINGS.format(bucket=bucket))
        process = start(command, cwd=home, env=os.environ | {"DAGSTER_DATABASE_URL": postgres_url})
        said, _ = process.communicate()
        assert process.returncode == 0, said
        manifest = Project(home).store.manifest()
        shutil.rmtree(home)
        return manifest

    def night():
        shared.write("exports/crm.csv", folder / "crm.csv")
        shop = read(folder / "shop.csv")
        for name, rows in (("a", shop[:50]), ("b", shop[50:])):
            shared.write(f"exports/shop-{name}.csv", rows.to_csv(index=False).encode())
        local.run()
        return in_a_container("run")

    def partition(name, *rows):
        shared.write(f"inbox/crm/{name}", write(folder / "inbox/crm" / name, *rows))
        local.backfill()
        return in_a_container("backfill")

    first = night()
    partition("one.csv", person(local, 0, _deleted="true"), person(local, 1, id="twin"))
    edit(folder / "shop.csv", lambda shop: shop[3:])
    night()
    before = partition("two.csv", person(local, 2, email="moved@example.com"), person(local, 0, id="back"))
    in_bucket = objects(f"{bucket}/project")
    last = night()

    assert (last.stages, last.fit, last.generation) == (before.stages, before.fit, local.generation)
    assert [last.stages[name] for name in MODELS] == [first.stages[name] for name in MODELS]
    uploaded = [content for name, content in objects(f"{bucket}/project").items() if name not in in_bucket]
    assert all(content.startswith((b"{", b"<")) for content in uploaded)  # notes and the report: no model or table

    results = objects(f"{bucket}/results")
    for table in ("entities", "golden", "matches"):
        assert results[f"{table}.csv"] == (folder / f"output/{table}.csv").read_bytes()
    assert "back" in pd.read_parquet(io.BytesIO(results["records/crm.parquet"]))["id"].tolist()
    assert json.loads(results["_published.json"])["generation"] == last.generation
    assert objects(f"{bucket}/inbox") == {}
    database = sa.create_engine(sa.make_url(postgres_url).set(drivername="postgresql+psycopg2"), poolclass=sa.NullPool)
    assert pd.read_sql("select status from runs", database)["status"].tolist() == ["SUCCESS"] * 5
