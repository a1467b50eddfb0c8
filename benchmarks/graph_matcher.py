"""The graph matcher alone: its accuracy and speed on a stream, the effect of the increment's size, and its scaling.

Usage: python benchmarks/graph_matcher.py DATA [stream] [increments] [scale]

stream      pre-trains on tableA, then streams tableB in partitions of a tenth of tableA's size
increments  repeats that with other partition sizes, as in figure 4 of the streaming paper
scale       loads the model, applies 1,000 records and saves it, on a large base and on a tenth of it

Recall is the share of true pairs whose tableA record is among the ten neighbours of the tableB record. Precision and F1
are those of the pairs that are each other's first neighbour in the other table. Times are processor seconds.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
from harness import header

from em_pipeline.graph.matcher import GraphMatcher
from em_pipeline.records.table import Records

STREAMED_SETS = ["fodors_zagat", "dblp_acm", "amazon_google"]
INCREMENTS = [0.01, 0.05, 0.1, 0.2, 0.5]
LARGE_SET = "music_116k"
APPLIED = 1000


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def read_tables(folder):
    return {path.stem: read(path).set_index("id") for path in sorted(folder.glob("table*.csv"))}


def pairs_of(frame):
    return set(frame.iloc[:, :4].itertuples(index=False, name=None))


def reversed_pairs(pairs):
    return {(*pair[2:], *pair[:2]) for pair in pairs}


def stream(folder, increment):
    tables = read_tables(folder)
    base, arriving = tables["tableA"], tables["tableB"]
    matcher = GraphMatcher()
    matcher.update(Records({"tableA": base, "tableB": arriving[:0]}))
    size, started = max(1, round(increment * len(base))), time.process_time()
    for end in range(size, len(arriving) + size, size):
        matcher.update(Records({"tableA": base, "tableB": arriving[:end]}))
    speed = len(arriving) / (time.process_time() - started)

    truth, neighbours = pairs_of(read(folder / "truth.csv")), matcher.neighbours()
    recall = len(truth & reversed_pairs(pairs_of(neighbours))) / len(truth)
    first = pairs_of(neighbours.drop_duplicates(["source", "id"]))
    mutual = {pair for pair in first & reversed_pairs(first) if pair[0] == "tableA"}
    precision, f1 = len(mutual & truth) / len(mutual), 2 * len(mutual & truth) / (len(mutual) + len(truth))
    print(f"| {folder.name} | {increment:.0%} | {recall:.1%} | {precision:.1%} | {100 * f1:.1f} | {speed:.0f} |")


def scale(folder, share):
    tables = {source: table[: round(share * len(table))] for source, table in read_tables(folder).items()}
    source = max(tables)
    base, applied = Records({**tables, source: tables[source][:-APPLIED]}), tables[source].index[-APPLIED:]
    records = Records(tables)
    matcher, started = GraphMatcher(), time.process_time()
    matcher.update(base)
    training = time.process_time() - started
    with tempfile.TemporaryDirectory() as scratch:
        matcher.save(Path(scratch))
        started = time.process_time()
        matcher = GraphMatcher.load(Path(scratch))
        matcher.update(records)
        matcher.save(Path(scratch))
        applying = time.process_time() - started

    truth = read(folder / "truth.csv")
    present = records.positions(truth["left_source"], truth["left_id"]) >= 0
    wanted = pairs_of(truth[present & (truth["right_source"] == source) & truth["right_id"].isin(applied)])
    neighbours = matcher.neighbours().query("source == @source and id in @applied")
    recall = len(wanted & reversed_pairs(pairs_of(neighbours))) / len(wanted)
    print(f"| {len(base):,} | {training:.0f} | {applying:.1f} | {recall:.1%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["stream", "increments", "scale"])
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {"stream", "increments", "scale"}:
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for part, increments in ("stream", [0.1]), ("increments", INCREMENTS):
        if part in arguments.parts:
            header("Set", "Increment", "Recall at 10", "Mutual precision", "Mutual F1", "Records/s")
            for name in STREAMED_SETS:
                for increment in increments:
                    stream(arguments.data / name, increment)
    if "scale" in arguments.parts:
        header("Base", "Pre-training, s", "Load, apply and save, s", "Recall at 10")
        for share in 0.1, 1:
            scale(arguments.data / LARGE_SET, share)


if __name__ == "__main__":
    main()
