"""Partitions through the whole pipeline: their accuracy against one batch run, and what applying one costs.

Usage: python benchmarks/increments.py DATA [accuracy] [speed] [many] [ledger] [--priors DIR] [--keep DIR]

accuracy    starts from tableA and half of tableB, applies the rest in ten partitions, and compares with a batch run
speed       applies 1,000 records at a time to people_100k and people_1m: by the command, and in a warm process
many        applies hundreds of small partitions to people_100k, and compares the last ones with the first
ledger      costs in the demo project when it has had 10,000 files, or 10,000 batches of the service, beside few

No run has labels. Give one part at a time: each takes a few minutes.
"""

import argparse
import io
import json
import shutil
import tempfile
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from harness import command, header, prior_option, row

from em_pipeline import Project
from em_pipeline.cli.main import cli
from em_pipeline.demo.data import write_sample
from em_pipeline.engine.applying import apply_through
from em_pipeline.engine.live.project import LiveProject, Request
from em_pipeline.engine.run import open_run
from em_pipeline.resources.instance import open_instance
from em_pipeline.server.publishing_job import publish
from em_pipeline.store.files import bytes_digest
from em_pipeline.store.log import LogIndex

PARTS = ["accuracy", "speed", "many", "ledger"]
STREAMED_SETS = ["abt_buy", "dblp_acm", "febrl4"]
LARGE_SETS = ["people_100k", "people_1m"]
APPLIED = 1000
WARM_PARTITIONS = 4  # the first of them warms the process
HELD_BACK = (2 + WARM_PARTITIONS) * APPLIED
MANY, COMPARED = 300, 20
FILES, BATCHES = "day-{:05}.parquet", "service-20200101-000000-{:06}.parquet"
PASTS = {"10 files": (FILES, 10), "10,000 files": (FILES, 10_000), "10,000 batches": (BATCHES, 10_000)}
ROUNDS = 7  # after one that warms the process


def write(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False)
    return path


def match(tables, folder, options):
    command("match", *(write(table, folder / name) for name, table in tables.items()), "--project", folder, *options)
    return Project(folder)


def read_tables(folder):
    return {
        path.name: pd.read_csv(path, dtype=str, keep_default_na=False) for path in sorted(folder.glob("table*.csv"))
    }


def accuracy(data, scratch, options):
    tables = read_tables(data)
    batch = match(tables, scratch / "batch", options).evaluate(data / "truth.csv").f1
    table, half = tables["tableB.csv"], len(tables["tableB.csv"]) // 2
    project = match(tables | {"tableB.csv": table[:half]}, scratch / "streamed", options)
    for number, rows in enumerate(np.array_split(np.arange(half, len(table)), 10)):
        project.apply(write(table.iloc[rows], scratch / f"p{number}.csv"), "tableB")
    streamed = project.evaluate(data / "truth.csv").f1
    print(f"| {data.name} | {100 * batch:.1f} | {100 * streamed:.1f} | {100 * (streamed - batch):+.1f} |", flush=True)


def base(data, keep, scratch):
    """A copy of a project that has had no partition, and the records that were held back from it."""
    (table,), kept = read_tables(data).values(), keep / data.name
    held = table.sample(HELD_BACK, random_state=0)
    if not (kept / "output").exists():
        match({"tableA.csv": table.drop(held.index)}, kept, [])
    return Project(shutil.copytree(kept, scratch / f"{data.name}-applied", symlinks=True)), held


def applied_here(project, files):
    """The seconds and the processor seconds that each file takes to resolve and commit, without output/."""
    for file in files:
        key = project.ledger.receive("tableA", file, project.published().log).key
        started = time.perf_counter(), time.process_time()
        with project.store.lock(), open_run(project, "benchmark") as run:
            list(apply_through(run, [key]))
        yield time.perf_counter() - started[0], time.process_time() - started[1]


def in_files(held, size, scratch):
    return [write(held[start : start + size], scratch / f"p{start}.csv") for start in range(0, len(held), size)]


def speed(data, keep, scratch):
    header("Set", f"{APPLIED:,} records", "Seconds", "Processor seconds", "GB")
    for name in LARGE_SETS:
        project, held = base(data / name, keep, scratch)
        files = in_files(held, APPLIED, scratch)
        for title, file in zip(["The first partition, whole command", "The second"], files, strict=False):
            row(name, title, *command("apply", file, "--project", project.folder))
        _, *warm = applied_here(project, files[-WARM_PARTITIONS:])
        row(name, "Resolving and commit in a warm process", *(f"{x:.2f}" for x in np.median(warm, axis=0)), "")


def many(data, keep, scratch):
    project, held = base(data / LARGE_SETS[0], keep, scratch)
    _, *costs = applied_here(project, in_files(held, HELD_BACK // MANY, scratch))
    header(f"Partitions of {HELD_BACK // MANY} records", "Seconds", "Processor seconds")
    for title, some in (
        (f"The first {COMPARED}", costs[:COMPARED]),
        (f"The last {COMPARED} of {MANY}", costs[-COMPARED:]),
    ):
        row(title, *(f"{x:.2f}" for x in np.median(some, axis=0)))
    print(f"\nFiles in store/data: {len(list(project.store.data.folder.iterdir()))}")


def invent_past(project, naming, count):
    """Applying so many would take hours. So this writes what they would have left if nothing had ever been put aside:
    each one's file, ledger entry, rows in the log and Dagster key. Each repeats a record, so the results stay true."""
    published, folder = project.published(), project.ledger.folder
    table, index = published.log.current("crm"), published.manifest.log.model_dump(exclude={"receipts"})
    sequences = index["next_sequence"] + np.arange(count)
    rows = table.iloc[np.zeros(count, int)]
    logged = project.store.data.write(rows.add_prefix("row.").assign(sequence=sequences, deleted=False))
    file, entries = rows[:1].reset_index().to_parquet(index=False), []
    (folder / "crm").mkdir(parents=True, exist_ok=True)
    for sequence in sequences.tolist():
        key = f"crm/{(name := naming.format(sequence))}"
        (folder / key).write_bytes(file)
        shared = {"source": "crm", "content": bytes_digest(file)}
        entries.append(shared | {"key": key, "name": name, "file": key, "arrived": "2020-01-01T00:00:00Z"})
        index["segments"].append(shared | {"partition": key, "sequence": sequence, "file": logged.file, "rows": 1})
    (folder / "ledger.json").write_text(json.dumps(entries))
    log = LogIndex.model_validate(index | {"next_sequence": sequence + 1})
    project.store.commit(published.manifest.model_copy(update={"log": log}))

    project.apply(table[1:2].reset_index(), "crm")  # puts them aside, and builds the graph
    with open_instance(project) as instance:  # Dagster's keys of retired batches go a few at a time
        gone = set(instance.get_dynamic_partitions("increments")) - {old.key for old in project.ledger.read()}
        for key in gone:
            instance.delete_dynamic_partition("increments", key)


def one_round(folder, live, number):
    """The processor seconds of each step. What a command or the service's job does begins with opening the project."""
    costs, record = {}, live.view.published.log.current("crm").iloc[number].to_dict()

    @contextmanager
    def timed(step):
        started = time.process_time()
        yield
        costs[step] = time.process_time() - started

    live.write([Request("crm", f"served-{number}", record)])
    with timed("A repeated write"):
        live.write([Request("crm", f"served-{number}", record)])
    with timed("Cutting a batch"):
        Project(folder).ledger.take_in_writes()
    with timed("Publishing a batch: commit and output/"):
        publish(Project(folder))
    with timed("The service takes up new results"):
        live.follow()
    file = write(pd.DataFrame([record | {"id": f"filed-{number}"}]), folder.parent / f"new-{number}.csv")
    with timed("Applying a file: commit and output/"):
        Project(folder).apply(file, "crm")
    live.follow()
    with timed("status"), redirect_stdout(io.StringIO()):
        cli(["status", "--project", str(folder)], standalone_mode=False)
    return costs


def ledger(scratch):
    scratch.mkdir()
    write_sample(scratch)
    command("match", scratch / "crm.csv", scratch / "shop.csv", "--project", scratch / "demo")
    lives = {}
    for number, (past, (naming, count)) in enumerate(PASTS.items()):
        folder = shutil.copytree(scratch / "demo", scratch / f"demo-{number}", symlinks=True)
        invent_past(Project(folder), naming, count)
        lives[past] = folder, LiveProject(folder)
    # In turn, so that a change in the machine's load touches them alike.
    _, *rounds = ({past: one_round(*lives[past], number) for past in PASTS} for number in range(1 + ROUNDS))
    medians = pd.concat(map(pd.DataFrame, rounds)).groupby(level=0, sort=False).median()
    header("Processor seconds, after", *PASTS)
    for step, costs in medians.iterrows():
        row(step, *(f"{cost:.3f}" for cost in costs))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--priors", type=Path, help="holds foldN/, each a prior that never saw that fold's sets")
    parser.add_argument("--keep", type=Path, help="keeps the large projects, so that they are matched only once")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if "accuracy" in arguments.parts:
            header("Set", "Batch F1", "F1 after ten partitions", "Difference")
            for data in STREAMED_SETS:
                accuracy(arguments.data / data, scratch / data, prior_option(arguments.priors, data))
        for part in (speed, many):
            if part.__name__ in arguments.parts:
                part(arguments.data, arguments.keep or scratch, scratch / part.__name__)
        if "ledger" in arguments.parts:
            ledger(scratch / "ledger")


if __name__ == "__main__":
    main()
