import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.core.errors import PipelineError
from em_pipeline.records.log import RecordLog
from em_pipeline.store.data_files import DataFiles
from em_pipeline.store.log import LogIndex, Snapshot


def frame(values, **more):
    return pd.DataFrame({"deleted": list(values.values()), **more}, pd.Index(values, dtype="str"), dtype="str")


def refreshed(log, table):
    return log.with_snapshot("a", table, Snapshot(version="", id_column=None, columns=list(table), rows=len(table)))


def applied(log, name, values):
    deleted = np.array([value is None for value in values.values()], dtype=bool)
    return log.with_partition("a", name, frame({key: value or "" for key, value in values.items()}), deleted)


class PlainLog:
    """The log as it is defined: every entry is kept, and the highest sequence wins."""

    def __init__(self):
        self.batches, self.snapshot = {}, {}

    def refresh(self, table):
        differences = {
            key: table.get(key) for key in {*table, *self.snapshot} if table.get(key) != self.snapshot.get(key)
        }
        self.batches[len(self.batches)], self.snapshot = differences, table

    def current(self):
        latest = {key: value for batch in self.batches.values() for key, value in batch.items()}
        return {key: value for key, value in latest.items() if value is not None}, set(latest)


IDS, VALUES = st.sampled_from("1234"), st.sampled_from(["x", "y", ""])
TABLE = st.dictionaries(IDS, VALUES, min_size=1)
PARTITION = st.tuples(st.sampled_from("pqrstu"), st.dictionaries(IDS, VALUES | st.none()))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(TABLE, st.lists(TABLE | PARTITION, max_size=12))
def test_the_segments_agree_with_a_log_that_keeps_everything(first, steps):
    with tempfile.TemporaryDirectory() as folder:
        log, plain = RecordLog(DataFiles(Path(folder)), LogIndex()), PlainLog()
        for step in [first, *steps]:
            before, was = log, plain.current()[0]
            if isinstance(step, dict):
                log = refreshed(log, frame(step))
                plain.refresh(step)
            else:
                log = applied(log, *step)
                plain.batches[step[0]] = step[1]  # a correction keeps its place in the dict
            log = RecordLog(DataFiles(log.data.folder), LogIndex.model_validate_json(log.index.model_dump_json()))
            assert (log.records.tables["a"]["deleted"].to_dict(), set(log.seen_ids["a"])) == plain.current()
            delta, now = log.delta_since(before), plain.current()[0]
            assert delta.arrived.tables["a"]["deleted"].to_dict() == dict(now.items() - was.items())
            assert set(delta.gone["id"]) == set(dict(was.items() - now.items()))


def test_many_partitions_share_a_few_files_and_each_can_still_be_corrected(tmp_path):
    log = refreshed(RecordLog(DataFiles(tmp_path), LogIndex()), frame({"0": "own"}))
    for number in range(1, 65):
        log = applied(log, f"p{number}", {str(number): "x", "0": f"p{number}"})
    assert len(log.index.files) <= 1 + 6
    log = applied(applied(log, "p2", {"2": "mended", "0": "mended"}), "p64", {})
    expected = {str(number): "x" for number in range(64)} | {"0": "p63", "2": "mended"}
    assert log.records.tables["a"]["deleted"].to_dict() == expected


def test_a_new_column_does_not_undo_a_partition(tmp_path):
    log = applied(
        refreshed(RecordLog(DataFiles(tmp_path), LogIndex()), frame({"1": "x", "2": "x", "3": "x"})),
        "p",
        {"1": "y", "2": None},
    )
    log = refreshed(log, frame({"1": "x", "2": "x", "3": "x"}, id="new"))
    assert log.records.tables["a"].to_dict("index") == {
        "1": {"deleted": "y", "id": ""},
        "3": {"deleted": "x", "id": "new"},
    }


def test_a_damaged_segment_is_named(tmp_path):
    index = refreshed(RecordLog(DataFiles(tmp_path), LogIndex()), frame({"1": "x"})).index
    (tmp_path / index.segments[0].file).write_bytes(b"damaged")
    with pytest.raises(PipelineError, match="part of the store, is missing or damaged"):
        _ = RecordLog(DataFiles(tmp_path), index).records
