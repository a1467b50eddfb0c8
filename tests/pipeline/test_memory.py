"""Working in segments, and refusing what cannot fit."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pytest

from em_pipeline import Project
from em_pipeline.core import memory
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.sharding import each, exchanged, keep_each
from em_pipeline.core.workplace import Workplace, working_in
from em_pipeline.engine import room
from em_pipeline.resolving import golden_table
from tests.library import people, records_of, resolve
from tests.projects import configure, contents, in_segments, invoke


def test_a_run_in_segments_gives_the_same_tables_and_lookups(folder, monkeypatch):
    names = ["matches", "entities", "golden", "golden_sources", "possible_matches"]
    record = pd.read_csv(folder / "crm.csv", dtype=str).iloc[7, 1:].dropna().to_dict()
    whole = Project(folder).published()
    expected, found = {name: whole.table(name) for name in names}, Project(folder).lookup(record)
    for name in (".cache", "store"):
        shutil.rmtree(folder / name)
    (folder / "output").unlink()
    in_segments(monkeypatch)
    monkeypatch.setattr(golden_table, "_RECORDS_AT_ONCE", 50)
    split = Project(folder).run().published
    for name in names:
        pd.testing.assert_frame_equal(split.table(name), expected[name], atol=1e-4)
    assert repr(Project(folder).lookup(record)) == repr(found)


@pytest.mark.parametrize("seed", range(3))
def test_segments_of_any_size_give_the_same_pairs(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(people(150))
    rows = rows.iloc[random.integers(len(rows), size=260)]
    rows = rows.mask(random.random(rows.shape) < 0.15, "")
    records = records_of(**{f"s{number}": rows.iloc[number :: seed + 1] for number in range(seed + 1)})
    whole = resolve(records)
    with working_in(Workplace(whole_bytes=0, segment_bytes=int(random.integers(1500, 6000)))):
        split = resolve(records)
    assert whole.serialized.is_whole
    assert len(split.serialized.segments.rows) > 3
    pd.testing.assert_frame_equal(split.candidates, whole.candidates, atol=1e-5)
    pd.testing.assert_frame_equal(split.scores, whole.scores, atol=1e-3)


def test_less_memory_means_smaller_segments_and_fewer_at_once():
    small, usual, large = (Workplace.within(int(gigabytes * 1e9), None, None) for gigabytes in (1, 4, 64))
    assert small.segment_bytes < usual.segment_bytes == large.segment_bytes
    assert 2 == small.threads < usual.threads < large.threads


@pytest.mark.parametrize(
    ("limit", "is_lower"), [("700000000\n", True), ("max\n", False), ("9223372036854771712", False)]
)
def test_the_default_is_the_containers_limit(tmp_path, monkeypatch, limit, is_lower):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(memory, "CONTAINER_LIMITS", [tmp_path / "memory.max", tmp_path / "absent"])
    assert memory.memory_of_the_machine() == (700_000_000 if is_lower else psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("lack", "message"),
    [
        ("_MEMORY_OF_A_BYTE_READ", r"Reading crm.csv needs at least .* GB of memory, and `memory` .* allows 0.60 GB"),
        ("_MEMORY_OF_A_RECORD", r"Matching \d+ records needs at least .* GB of memory"),
        ("disk", r"Matching \d+ records needs at least .* GB of disk, and .* has 0.00 GB free"),
    ],
)
def test_what_cannot_fit_is_refused_and_the_results_stay(folder, monkeypatch, lack, message):
    shutil.rmtree(folder / ".cache")
    configure(folder, memory="600MB")
    before = contents(folder / "output")
    if lack == "disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    else:
        monkeypatch.setattr(room, lack, 10_000_000)
    with pytest.raises(PipelineError, match=message):
        Project(folder).run()
    assert contents(folder / "output") == before


@pytest.mark.parametrize("value", [4, "lots"])
def test_a_memory_without_its_unit_is_named(folder, value):
    configure(folder, memory=value)
    with pytest.raises(PipelineError, match=r"`memory`: .*such as 4GB"):
        Project(folder).run()


@pytest.mark.parametrize("value", ["4GB", "3.5 GiB", "4Gi", "4000M", 4_000_000_000])
def test_a_memory_is_read_as_people_write_it(folder, value):
    configure(folder, memory=value)
    assert 3.7e9 < Project(folder).config.memory < 4.3e9


def test_erase_is_never_refused_for_room(folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    gone = pd.read_csv(folder / "crm.csv", dtype=str)["id"][0]
    invoke("erase", f"crm:{gone}", "--project", folder)
    assert gone not in set(Project(folder).published().table("records/crm")["id"])


def test_an_exchange_among_many_segments_holds_few_descriptors():
    count, process = 40, psutil.Process()
    dealt = keep_each(lambda n: [np.array([n, place]) for place in range(count)], zip(range(count)), count, "Dealing")
    seen = each(lambda items: (np.array(items), process.num_fds()), zip(exchanged(dealt, count)), count, "Reading")
    for place, (items, descriptors) in enumerate(seen):
        assert items.tolist() == [[number, place] for number in range(count)]
        assert descriptors < process.num_fds() + count / 2


def test_a_mapped_file_reads_the_same_once_it_is_released(tmp_path):
    (tmp_path / "file").write_bytes(content := bytes(range(256)) * 100)
    buffer = memory.mapped(tmp_path / "file")
    memory.release_memory()
    assert buffer.to_pybytes() == content
