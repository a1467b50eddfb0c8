"""Partitions through the whole pipeline: their accuracy against one batch run, and what applying one costs.

Usage: python benchmarks/increments.py DATA [accuracy] [speed] [hundredth] [--priors DIR] [--keep DIR]

accuracy    starts from tableA and half of tableB, applies the rest in ten partitions, and compares with a batch run
speed       times `em-pipeline apply` of 1,000 records on a large base and on a tenth of it
hundredth   times the first and the hundredth of a hundred small partitions, on the smaller base

No run has labels. Times are those of the whole command, once the graph model exists.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from graph_matcher import read
from harness import command, header, prior_option

from em_pipeline import Project

PARTS = ["accuracy", "speed", "hundredth"]
STREAMED_SETS = ["abt_buy", "dblp_acm", "febrl4"]
LARGE_SET = "music_116k"
APPLIED = 1000


def write(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False)
    return path


def match(tables, folder, options):
    command("match", *(write(table, folder / name) for name, table in tables.items()), "--project", folder, *options)
    return Project(folder)


def read_tables(folder):
    return {path.name: read(path) for path in sorted(folder.glob("table*.csv"))}


def accuracy(data, scratch, options):
    tables = read_tables(data)
    batch = match(tables, scratch / "batch", options).evaluate(data / "truth.csv").f1
    table, half = tables["tableB.csv"], len(tables["tableB.csv"]) // 2
    project = match(tables | {"tableB.csv": table[:half]}, scratch / "streamed", options)
    for number, rows in enumerate(np.array_split(np.arange(half, len(table)), 10)):
        project.apply(write(table.iloc[rows], scratch / f"p{number}.csv"), "tableB")
    streamed = project.evaluate(data / "truth.csv").f1
    print(f"| {data.name} | {100 * batch:.1f} | {100 * streamed:.1f} | {100 * (streamed - batch):+.1f} |", flush=True)


def base(data, share, keep, options):
    """A project with its graph model, the source whose last records were held back, and those records."""
    tables, kept = read_tables(data), keep / f"{data.name}-{share:g}"
    last = max(tables)
    tables[last], held = tables[last][:-APPLIED], tables[last][-APPLIED:]
    for stage in kept.glob(".cache/*"):  # of a kept project only the graph model is used again
        if stage.name != "graph_model":
            shutil.rmtree(stage)
    match({name: table[: round(share * len(table))] for name, table in tables.items()}, kept, [*options, "--accept"])
    command("graph", "--project", kept)
    # Beside the original, where the relative paths in pipeline.yaml still hold.
    shutil.rmtree(copy := kept.with_name("applied"), ignore_errors=True)
    return Project(shutil.copytree(kept, copy, symlinks=True)), Path(last).stem, held


def timed_apply(project, source, file, label):
    records = project.published().manifest.stages["records"].facts["rows"]
    clock, processor, _ = command("apply", file, "--source", source, "--project", project.folder)
    print(f"| {label} | {records:,} | {clock:.1f} | {processor:.1f} |", flush=True)


def speed(data, keep, scratch, options):
    for share in 0.1, 1:
        project, source, held = base(data, share, keep, options)
        timed_apply(project, source, write(held, scratch / "held.csv"), f"{APPLIED:,} records")


def hundredth(data, keep, scratch, options):
    project, source, held = base(data, 0.1, keep, options)
    first, *middle, last = (held.iloc[rows] for rows in np.array_split(np.arange(len(held)), 100))
    timed_apply(project, source, write(first, scratch / "first.csv"), f"First of 100, {len(first)} records")
    for number, rows in enumerate(middle):
        project.ledger.receive(source, write(rows, scratch / f"p{number}.csv"))
    command("backfill", "--project", project.folder)
    timed_apply(project, source, write(last, scratch / "last.csv"), f"Last of 100, {len(last)} records")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--priors", type=Path, help="holds foldN/, each a prior that never saw that fold's sets")
    parser.add_argument("--keep", type=Path, help="keeps the large projects, so that their graph is trained only once")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if "accuracy" in arguments.parts:
            header("Set", "Batch F1", "F1 after ten partitions", "Difference")
            for data in STREAMED_SETS:
                accuracy(arguments.data / data, scratch / data, prior_option(arguments.priors, data))
        if timed := [part for part in (speed, hundredth) if part.__name__ in arguments.parts]:
            header("Partition", "Base", "Seconds", "Processor seconds")
        for part in timed:
            part(
                arguments.data / LARGE_SET,
                arguments.keep or scratch,
                scratch,
                prior_option(arguments.priors, LARGE_SET),
            )


if __name__ == "__main__":
    main()
