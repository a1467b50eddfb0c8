"""The graph matcher: its accuracy and speed on a stream, its scaling, and what it adds to the pipeline's recall.

Usage: python benchmarks/graph_matcher.py DATA [stream] [increments] [scale] [gain]

stream      holds tableA, pre-trained or not, and streams tableB in partitions of a tenth of tableA's size
increments  repeats that with other partition sizes, as in figure 4 of the streaming paper
scale       builds the graph of a large base and of a tenth of it; then loads it, applies 1,000 records and saves it
gain        matches tableA and half of tableB, and applies the rest in five partitions, with and without neighbours

Recall at 10 is the share of true pairs whose earlier record is among the ten neighbours of the arriving one. Mutual F1
is that of the pairs that are each other's first neighbour in the other table. Times are processor seconds.
"""

import argparse
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import gensim.models  # noqa: F401 - its import is no part of the first timing
import numpy as np
import pandas as pd
from harness import command, header, row

from em_pipeline import Project
from em_pipeline.graph.matcher import GraphMatcher, Setup
from em_pipeline.records.table import Records

PARTS = ["stream", "increments", "scale", "gain"]
STREAMED_SETS = ["fodors_zagat", "dblp_acm", "amazon_google"]
GAIN_SETS = ["abt_buy", "amazon_google", "dblp_acm", "febrl4"]
INCREMENTS = [0.01, 0.05, 0.1, 0.2, 0.5]
LARGE_SET = "music_116k"
APPLIED = 1000
GAIN_PARTITIONS = 5


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def read_tables(folder):
    return {path.stem: read(path).set_index("id") for path in sorted(folder.glob("table*.csv"))}


def pairs_of(frame):
    return set(frame.iloc[:, :4].itertuples(index=False, name=None))


def reversed_pairs(pairs):
    return {(*pair[2:], *pair[:2]) for pair in pairs}


def records_with(tables, keys):
    return Records({source: tables[source].loc[ids] for source, ids in keys.groupby("source")["id"]})


def arrive(matcher, tables, arrived):
    matcher.add(records := Records(arrived))
    matcher.learn(records, partial(records_with, tables))


def stream(folder, increment, pretrained):
    tables = read_tables(folder)
    base, arriving = Records({"tableA": tables["tableA"]}), tables["tableB"]
    matcher = GraphMatcher(Setup(sources=list(tables)))
    matcher.add(base)
    if pretrained:
        matcher.learn(base, partial(records_with, tables))
    size, started = max(1, round(increment * len(base))), time.process_time()
    for start in range(0, len(arriving), size):
        arrive(matcher, tables, {"tableB": arriving[start : start + size]})
    speed = len(arriving) / (time.process_time() - started)

    truth, neighbours = pairs_of(read(folder / "truth.csv")), matcher.neighbours()
    recall = len(truth & reversed_pairs(pairs_of(neighbours))) / len(truth)
    first = pairs_of(neighbours.drop_duplicates(["source", "id"]))
    mutual = {pair for pair in first & reversed_pairs(first) if pair[0] == "tableA"}
    f1 = 2 * len(mutual & truth) / (len(mutual) + len(truth))
    row(folder.name, f"{increment:.0%}", "yes" if pretrained else "no", f"{recall:.1%}", 100 * f1, f"{speed:,.0f}")


def scale(folder, share):
    tables = {source: table[: round(share * len(table))] for source, table in read_tables(folder).items()}
    source = max(tables)
    base, applied = Records({**tables, source: tables[source][:-APPLIED]}), tables[source][-APPLIED:]
    with tempfile.TemporaryDirectory() as before, tempfile.TemporaryDirectory() as after:
        started = time.process_time()
        matcher = GraphMatcher(Setup(sources=list(tables)))
        matcher.add(base)
        matcher.save(Path(before))
        built = time.process_time()
        matcher = GraphMatcher.load(Path(before))
        arrive(matcher, tables, {source: applied})
        matcher.save(Path(after))
        ended = time.process_time()
        neighbours = matcher.neighbours(Records({source: applied}).keys)

    truth = read(folder / "truth.csv")
    present = base.positions(truth["left_source"], truth["left_id"]) >= 0
    wanted = pairs_of(truth[present & (truth["right_source"] == source) & truth["right_id"].isin(applied.index)])
    recall = len(wanted & reversed_pairs(pairs_of(neighbours))) / len(wanted)
    row(f"{len(base):,}", built - started, ended - built, f"{recall:.1%}")


def gain(folder):
    table = read(folder / "tableB.csv")
    half = len(table) // 2

    def streamed(project):
        for rows in np.array_split(np.arange(half, len(table)), GAIN_PARTITIONS):
            project.apply(table.iloc[rows], "tableB")
        return project.evaluate(folder / "truth.csv")

    with tempfile.TemporaryDirectory() as name:
        first, second, start = Path(name, "with"), Path(name, "without"), Path(name, "tableB.csv")
        table[:half].to_csv(start, index=False)
        command("match", shutil.copy(folder / "tableA.csv", name), start, "--project", first)
        shutil.copytree(first, second, symlinks=True)
        helped = streamed(Project(first))
        with mock.patch.object(GraphMatcher, "learn", return_value=0):
            alone = streamed(Project(second))
    row(folder.name, *(f"{100 * share:.2f}" for share in (alone.recall, helped.recall, alone.f1, helped.f1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    streams = {"stream": [(0.1, False), (0.1, True)], "increments": [(size, False) for size in INCREMENTS]}
    for part, variants in streams.items():
        if part in arguments.parts:
            header("Set", "Increment", "Pre-trained", "Recall at 10", "Mutual F1", "Records/s")
            for name in STREAMED_SETS:
                for increment, pretrained in variants:
                    stream(arguments.data / name, increment, pretrained)
    if "scale" in arguments.parts:
        header("Base", "Building, s", "Load, apply and save, s", "Recall at 10")
        for share in 0.1, 1:
            scale(arguments.data / LARGE_SET, share)
    if "gain" in arguments.parts:
        header("Set", "Recall without", "Recall with", "F1 without", "F1 with")
        for name in GAIN_SETS:
            gain(arguments.data / name)


if __name__ == "__main__":
    main()
