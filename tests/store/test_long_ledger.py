"""Older partitions are put aside, and the service's older batches retired. No result may show it."""

import json
import random
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.engine.live.project import LiveProject, Request
from em_pipeline.engine.renaming import rename_source
from em_pipeline.records.log import RecordLog
from em_pipeline.resources.instance import open_instance
from em_pipeline.store import partitions
from em_pipeline.store.data_files import DataFiles
from em_pipeline.store.journal import Entry, Write
from em_pipeline.store.log import LogIndex, Snapshot
from em_pipeline.store.partitions import Ledger
from tests.increments.arriving import emails, person, states, write
from tests.projects import configure, invoke
from tests.service.serving import ZELDA, stranger
from tests.store.test_erase import FORGOTTEN, holders


@pytest.fixture(autouse=True)
def few_recent(monkeypatch):
    monkeypatch.setattr(partitions, "KEPT_RECENT", 1)


class Store:
    """A ledger and a log of one source, without the matching."""

    def __init__(self, folder, log=None):
        self.folder, self.ledger = folder, Ledger(folder / "store")
        table, snapshot = rows_of({"0": "own"}), Snapshot(version="", id_column="id", columns=["id", "name"], rows=1)
        self.log = log or RecordLog(DataFiles(folder / "log"), LogIndex()).with_snapshot("a", table, snapshot)

    def file(self, name, values):
        rows_of(values).reset_index().to_parquet(self.folder / name)
        return self.folder / name

    def send(self, name, values):
        return self.ledger.receive("a", self.file(name, values), self.log).key

    def serve(self, values):
        with self.ledger.journal.lock():
            writes = [Write("a", id, {"id": id, "name": name}) for id, name in values.items()]
            self.ledger.journal.append(Entry(writes=writes))
        self.ledger.take_in_writes()

    def catch_up(self):
        for partition, state in self.ledger.states(self.log.index):
            if state == "waiting":
                self.ledger.shorten(self.log.index)
                rows = pd.read_parquet(self.ledger.path(partition)).set_index("id")
                log = self.log.with_receipts(self.ledger.receipts(self.log.index))
                self.log = log.with_partition("a", partition.key, rows, np.zeros(len(rows), bool), partition.content)

    @property
    def names(self):
        return self.log.current("a")["name"].to_dict()


def rows_of(values):
    return pd.DataFrame({"name": list(values.values())}, pd.Index(values, dtype="str", name="id"), dtype="str")


def test_a_random_history_ends_as_if_every_partition_were_applied_again_in_order(tmp_path):
    chance, store, arrived, files = random.Random(0), Store(tmp_path), {"own": {"0": "own"}}, []
    for step in range(20):
        before, was = store.log, store.names
        values = dict.fromkeys(chance.sample("012345", 2), f"step {step}")
        if (draw := chance.random()) < 0.3 and files:
            store.ledger.correct(key := chance.choice(files), store.file("mended.parquet", values))
        elif draw < 0.7:
            files.append(key := store.send(chance.choice(["day.parquet", "DAY.parquet"]), values))
        else:
            store.serve(values)
            key = step
        arrived[key] = values  # a correction keeps its place in the dict
        store.catch_up()
        assert store.names == {id: name for values in arrived.values() for id, name in values.items()}
        change = store.log.delta_since(before).arrived.tables["a"]["name"]
        assert change.to_dict() == dict(store.names.items() - was.items())
        assert len(store.ledger.entries.recent()) <= 3 >= len(store.log.index.receipts)
    assert [old.key for old in store.ledger.read() if not old.is_batch] == files
    assert len(list(store.ledger.folder.glob("a/service-*"))) <= 2
    assert set(store.log.from_partitions(store.log.records).tables["a"].index) == set("012345")


def test_a_repeat_and_a_refusal_are_judged_by_what_was_put_aside(tmp_path):
    store = Store(tmp_path)
    refused = store.ledger.find(store.send("day.parquet", {"1": "bad"}))
    store.ledger.refuse(refused, "It is bad.")
    store.send("day.parquet", {"1": "good"})
    for number in range(3):
        store.serve({"2": f"served {number}"})
    store.catch_up()
    assert "a/day~2.parquet" not in [old.key for old in store.ledger.entries.recent()]
    assert store.ledger.states(store.log.index)[0][1] == "resent"
    assert store.send("day.parquet", {"1": "good"}) == "a/day~2.parquet"
    store.serve({"1": "overtaken"})
    store.catch_up()
    assert store.send("day.parquet", {"1": "good"}) == "a/day~3.parquet"


def test_shortening_may_be_killed_before_any_change_to_the_disk(tmp_path, monkeypatch):
    (whole := tmp_path / "whole").mkdir()
    store = Store(whole)
    with monkeypatch.context() as patch:
        patch.setattr(partitions, "KEPT_RECENT", 100)
        for number in range(3):
            store.serve({"1": f"served {number}"})
            store.send(f"p{number}.parquet", {"2": f"sent {number}"})
        store.catch_up()

    def killed_at(place, changes, change):
        def changing(*arguments, **options):
            if next(changes) >= place:
                raise SystemExit
            return change(*arguments, **options)

        return changing

    for place in count():
        folder, changes = shutil.copytree(whole, tmp_path / str(place)), count()
        try:
            with monkeypatch.context() as patch:
                for name in ("replace", "unlink"):
                    patch.setattr(Path, name, killed_at(place, changes, getattr(Path, name)))
                Ledger(folder / "store").shorten(store.log.index)
            break
        except SystemExit:
            ledger = Ledger(folder / "store")
        assert {state for _, state in ledger.states(store.log.index, ledger.read())} == {"applied"}
        ledger.shorten(store.log.index)
        assert ledger.entries.column("key") == [f"a/p{number}.parquet" for number in range(3)]
        assert sorted(file.name for file in ledger.folder.glob("a/*")) == [f"p{number}.parquet" for number in range(3)]
    assert place >= 5


def test_a_ledger_and_a_log_that_list_every_partition_are_taken_over(tmp_path, monkeypatch):
    store = Store(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(partitions, "KEPT_RECENT", 100)
        store.send("first.parquet", {"1": "first", "2": "first"})
        store.serve({"1": "served", "3": "served"})
        store.send("last.parquet", {"4": "last", "5": "last"})
        store.catch_up()
    own, shared = store.log.index.model_dump()["segments"]
    receipts = store.log.index.receipts.items()
    listed = [
        shared | {"partition": key, "sequence": r.sequence, "content": r.content, "rows": 2} for key, r in receipts
    ]
    index = store.log.index.model_dump(exclude={"receipts"}) | {"segments": [own, *listed]}
    entries = [old.model_dump(mode="json", exclude={"number", "is_batch", "receipt"}) for old in store.ledger.read()]
    (store.ledger.folder / "ledger.json").write_text(json.dumps(entries))

    store = Store(tmp_path, RecordLog(store.log.data, LogIndex.model_validate_json(json.dumps(index))))
    assert [segment.model_dump() for segment in store.log.index.segments] == [own, shared]
    store.ledger.shorten(store.log.index)
    assert store.ledger.entries.column("key") == ["a/first.parquet", "a/last.parquet"]
    store.ledger.correct("a/first.parquet", store.file("mended.parquet", {"1": "mended"}))
    store.catch_up()
    assert store.names == {"0": "own", "1": "served", "3": "served", "4": "last", "5": "last"}

    (store.ledger.folder / "earlier.parquet").write_text("damaged")
    with pytest.raises(PipelineError, match=r"earlier\.parquet is damaged"):
        store.ledger.read()


def test_what_was_put_aside_can_be_mended_erased_and_renamed_in_a_bucket(project, bucket, tmp_path):
    configure(project.folder, storage=bucket)
    project, live = Project(project.folder), LiveProject(project.folder)
    (first, second), gone = emails(project).index[:2], person(project, 2, id="gone", **FORGOTTEN)
    project.ledger.receive("crm", write(tmp_path / "p1.csv", person(project, 0, email="p1"), gone), None)
    _, zelda = live.write([Request("crm", first, stranger(1)), Request("crm", "Z", ZELDA)])
    project.ledger.receive("crm", write(tmp_path / "p2.csv", person(project, 3, id="p2")), None)
    project.backfill()
    project.apply(write(tmp_path / "p3.csv", person(project, 4, id="p3")), "crm")
    assert not list(project.ledger.folder.glob("crm/service-*"))
    assert "Partitions: 3 applied" in invoke("status", "--project", project.folder).output

    mended = [person(project, 0, email="mended"), person(project, 1, email="mended"), gone]
    write(project.ledger.folder / "crm/p1.csv", *mended)
    assert [change.partition for change in project.backfill().changes] == ["crm/p1.csv"]
    assert emails(project)[[first, second]].tolist() == [stranger(1)["email"], "mended"]
    with open_instance(project) as instance:
        assert instance.get_dynamic_partitions("increments") == ["crm/p1.csv", "crm/p2.csv", "crm/p3.csv"]

    rename_source(project, "crm", "clients")  # the erasure fits the models
    assert [old.key for old in project.ledger.entries.recent()] == ["crm/p3.csv"]
    project.erase("clients:gone")
    left_out = shutil.ignore_patterns("store", ".cache", "output")
    other = Project(shutil.copytree(project.folder, tmp_path / "other", ignore=left_out))
    assert holders(other.folder) == set()
    assert states(other) == [(f"crm/p{number}.csv", "applied") for number in (1, 2, 3)]
    assert {old.source for old in other.ledger.read()} == {"clients"}
    assert LiveProject(other.folder).view.record("clients", "Z").entity_id == zelda.entity_id
