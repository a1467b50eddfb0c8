"""`erase` and `rename-source` reach everything in the bucket."""

import io
import shutil

import pandas as pd
import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.engine.renaming import rename_source
from em_pipeline.reading.bucket import Bucket
from tests.increments.arriving import person, write
from tests.projects import configure, contents
from tests.storage.support import answer, objects

SECRET = "zyxwvutsrq"


def holders(files):
    def text(content):
        return pd.read_parquet(io.BytesIO(content)).to_csv().encode() if content.startswith(b"PAR1") else content

    return [name for name, content in files.items() if SECRET.encode() in text(content)]


def test_erased_values_leave_the_bucket_and_every_copy_that_is_opened(stored, bucket, elsewhere, tmp_path):
    configure(stored.folder, outputs={"path": f"{bucket}/results"})
    stored.apply(write(tmp_path / "day.csv", person(stored, 0, id="new", email=f"{SECRET}@example.com")), "crm")
    for section in ("store", "partitions", "journal"):  # as a writer that was killed leaves them
        Bucket(bucket).write(f"customers/objects/{section}/{'0' * 20}-{'0' * 12}", SECRET.encode())
    assert {"results/records/crm.csv", "results/records/crm.parquet"} < set(holders(objects(bucket)))

    Project(elsewhere()).erase("crm:new")
    assert holders(objects(bucket)) == []
    assert holders(contents(stored.folder))
    assert holders(contents(Project(stored.folder).folder)) == []


def test_a_rename_covers_the_store_the_answers_and_the_inbox(stored, bucket, elsewhere):
    configure(stored.folder, inbox={"path": f"{bucket}/inbox"})
    stored.answers.add([answer("one")])
    Bucket(bucket).write("inbox/crm/day.csv", b"id\n1\n")
    rename_source(renaming := Project(elsewhere()), "crm", "customers")
    with pytest.raises(PipelineError, match="lacks customers"):
        Project(outdated := elsewhere())
    shutil.copy(renaming.folder / "pipeline.yaml", outdated)
    renamed = Project(outdated)
    assert set(renamed.published().entity_ids()["source"]) == {"customers", "shop"}
    assert [one.left_source for one in renamed.answers.read()] == ["customers"]
    assert list(objects(f"{bucket}/inbox")) == ["customers/day.csv"]
    assert not renamed.rename_note.exists()
