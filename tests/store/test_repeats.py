"""A file that arrives again is skipped only if applying it could change nothing."""

import pandas as pd
import pytest

from em_pipeline.config.model import Source
from em_pipeline.engine.partition_rows import read_rows
from em_pipeline.records.log import RecordLog
from em_pipeline.store.data_files import DataFiles
from em_pipeline.store.log import LogIndex, Snapshot
from em_pipeline.store.partitions import Ledger

DELETE, ADD, OTHER = "id,_deleted\n1,true\n", "id,name\n1,Ann\n", "id,name\n2,Bo\n"


class Store:
    def __init__(self, folder):
        self.folder, self.ledger, self.log = folder, Ledger(folder), RecordLog(DataFiles(folder / "log"), LogIndex())
        self.refresh("Ann")

    def refresh(self, name):
        table = pd.DataFrame({"name": [name]}, pd.Index(["1"], name="id"))
        self.log = self.log.with_snapshot(
            "a", table, Snapshot(version="", id_column="id", columns=["id", "name"], rows=1)
        )

    def receive(self, name, text):
        (self.folder / name).write_text(text)
        return self.ledger.receive("a", self.folder / name, self.log).key

    def apply(self, name, text):
        key = self.receive(name, text)
        self.catch_up()
        return key

    def catch_up(self):
        for partition, state in self.ledger.states(self.log.index):
            if state == "waiting":
                rows = read_rows(self.ledger.path(partition), "a", self.log, Source(path=""), False, False)
                self.log = self.log.with_partition("a", partition.key, rows.table, rows.deleted, partition.content)

    @property
    def names(self):
        return self.log.records.tables["a"]["name"].tolist()


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_a_true_repeat_is_the_same_partition_even_after_others(store):
    store.apply("del.csv", DELETE)
    store.apply("other.csv", OTHER)
    assert store.apply("del.csv", DELETE) == "a/del.csv"


@pytest.mark.parametrize(
    "add_again",
    [
        lambda store: store.apply("add.csv", ADD),
        lambda store: store.receive("add.csv", ADD),
        lambda store: store.refresh("Anne"),
    ],
    ids=["applied", "waiting", "by the source"],
)
def test_a_deletion_takes_effect_again(store, add_again):
    store.apply("del.csv", DELETE)
    add_again(store)
    assert store.apply("del.csv", DELETE) == "a/del~2.csv"
    assert store.names == []


def test_the_original_takes_effect_after_a_correction(store):
    key = store.apply("day.csv", ADD)
    (store.folder / "mended.csv").write_text("id,name\n1,Mended\n")
    store.ledger.correct(key, store.folder / "mended.csv")
    store.catch_up()
    assert store.names == ["Mended"]
    store.apply("day.csv", ADD)
    assert store.names == ["Ann"]
