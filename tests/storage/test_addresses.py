"""Sources, labels, the inbox and the outputs in a bucket."""

import glob
import json

import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.config.loading import parse_config
from em_pipeline.increments.inbox import collect, uncollected
from em_pipeline.reading.bucket import Bucket, BucketError
from em_pipeline.reading.downloads import downloaded, matching
from em_pipeline.store.remote.output_copy import RECEIPT, copy_output
from tests.increments.arriving import states
from tests.projects import configure, failure, materialize, metadata, read
from tests.storage.support import objects

NAMES = ["a.csv", ".a.csv", "d/b 1.csv", "d/b2.tsv", "d/e/é#%.csv", "d/.h/x.csv", "dd/a.csv"]


def test_a_glob_finds_what_it_would_on_a_disk(bucket, tmp_path):
    for name in NAMES:
        Bucket(bucket).write(name, b"x")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    patterns = ["*", "*.csv", "d/*", "d/**", "**/*.csv", "d*/?.csv", "d/b[12].*", ".*", "d/.h/*", "d", "no", *NAMES]
    for pattern in patterns:
        on_disk = glob.glob(pattern, root_dir=tmp_path, recursive=True)  # noqa: PTH207
        expected = sorted(name for name in on_disk if (tmp_path / name).is_file())
        assert [listed.name for listed in matching(Bucket(bucket), pattern)] == expected, pattern


def test_copies_follow_the_bucket(bucket, tmp_path):
    shared = Bucket(bucket)
    for name, content in {"d/old.csv": b"1", "d/kept.csv": b"1", "d/folder": b""}.items():
        shared.write(name, content)
    assert [path.name for path in downloaded(f"{bucket}/d/*", tmp_path)] == ["kept.csv", "old.csv"]
    shared.write("d/kept.csv", b"2")
    shared.delete(["d/old.csv"])
    (kept,) = downloaded(f"{bucket}/d/*", tmp_path)
    assert kept.read_text() == "2" and not list(tmp_path.rglob("*old*"))


def test_sources_and_labels_are_read_afresh_and_named_by_address(folder, bucket):
    shared, crm = Bucket(bucket), read(folder / "crm.csv")
    configure(folder, sources={"crm": f"{bucket}/crm.csv", "shop": "shop.csv"}, labels=f"{bucket}/labels.csv")
    assert f"there is no file {bucket}/crm.csv" in failure(materialize(folder, "raw/crm"))
    shared.write("crm.csv", crm.assign(id="same").to_csv(index=False).encode())
    told = failure(materialize(folder, "raw/crm"))
    assert f"{bucket}/crm.csv" in told and ".cache" not in told

    shared.write("crm.csv", folder / "crm.csv")
    shared.write("labels.csv", read(folder / "truth.csv")[:3].assign(label="1").to_csv(index=False).encode())
    assert metadata(materialize(folder, "raw/crm", "raw/shop", "records", "labels"))["labels"]["matches"] == 3


def test_the_inbox_is_taken_in_order_and_loses_nothing_to_an_outage(stored, bucket, elsewhere, monkeypatch):
    configure(stored.folder, inbox={"path": f"{bucket}/inbox", "settle_seconds": 0})
    left = ["crm/_SUCCESS", "crm/p1.csv.part", "stray.csv"]
    for name in ("crm/p10.csv", "crm/p2.csv", *left):
        Bucket(bucket).write(f"inbox/{name}", b"id,email\n1,a\n")
    waiting, strays = uncollected(project := Project(elsewhere()))
    assert (len(waiting), strays) == (2, [f"{bucket}/inbox/stray.csv"])

    def unreachable(bucket, names, delete=Bucket.delete):
        if bucket.address.endswith("/inbox"):
            raise BucketError("away")
        delete(bucket, names)

    with monkeypatch.context() as patch, pytest.raises(BucketError):
        patch.setattr(Bucket, "delete", unreachable)
        collect(project)
    collect(Project(elsewhere()))
    assert states(Project(elsewhere())) == [("crm/p2.csv", "waiting"), ("crm/p10.csv", "waiting")]
    assert sorted(objects(f"{bucket}/inbox")) == left


def test_outputs_replace_only_their_own_files_and_say_when_they_are_whole(bucket, tmp_path, monkeypatch):
    results = Bucket(bucket)
    for name in ("kept.csv", "changed.csv", "dropped.csv", "mine.csv"):
        (tmp_path / name).write_text("1")
    results.write("mine.csv", b"the user's")
    assert copy_output(results, tmp_path, ["kept.csv", "changed.csv", "dropped.csv"], generation=1)
    kept, names = results.describe("kept.csv"), ["kept.csv", "changed.csv"]

    (tmp_path / "changed.csv").write_text("2")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(results, "delete", None)
        copy_output(results, tmp_path, names, generation=2)
    assert json.loads(objects(bucket)[RECEIPT])["generation"] is None
    assert copy_output(results, tmp_path, names, generation=2)
    assert not copy_output(results, tmp_path, names, generation=2)
    with pytest.raises(PipelineError, match=r"mine\.csv exists, and em-pipeline did not write it"):
        copy_output(results, tmp_path, ["mine.csv"], generation=3)

    there = objects(bucket)
    assert json.loads(there.pop(RECEIPT))["generation"] == 2
    assert there == {"kept.csv": b"1", "changed.csv": b"2", "mine.csv": b"the user's"}
    assert results.describe("kept.csv") == kept


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"storage": "/srv/store"}, "give an address such as"),
        ({"storage": "s3://key:hunter2@bucket/a"}, "Credentials come from the environment"),
        ({"labels": "s3://bucket/a.csv?X-Amz-Signature=hunter2"}, "Credentials come from the environment"),
        ({"sources": {"crm": "s3://bucket/../a.csv"}}, "cannot have //"),
        ({"outputs": {"url": "s3://bucket/results"}}, "goes under `path`"),
        ({"outputs": {"prefix": "em_"}}, "give a url, a path or both"),
    ],
)
def test_a_bad_address_is_refused(settings, problem):
    with pytest.raises(PipelineError, match=problem) as raised:
        parse_config({"sources": {"crm": "crm.csv"}} | settings, "pipeline.yaml")
    assert "hunter2" not in str(raised.value)
