"""Accuracy, time and memory of the whole `em-pipeline match` command on the public sets.

    python benchmarks/accuracy.py DATA PART [--sets NAME...] [--priors DIR] [--peer COMMAND]

labelled    given train.csv and valid.csv, F1 on the pairs of test.csv, and on the whole tables where truth is known
em-join     the same, with the paper's method and no fine-tuning
recipe      the same, with the paper's method in full (a quarter of an hour or more)
unlabelled  no labels, F1 over every pair
large       the same, on the large sets
answered    no labels, then five sheets of 40 pairs answered from the truth; F1 over the pairs that were not asked
"""

import argparse
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import KEYS, accuracy, arguments, command, header, measured, prior_option, row, tables
from sets import LABELLED, WHOLE_TABLE

ROUNDS, PAIRS_OF_A_SHEET = 5, 40
PAPER = ["--method", "em-join", "--encoder", "sentence-transformers/all-MiniLM-L12-v2"]


def labelled(data: Path, project: Path, options: argparse.Namespace) -> dict[str, float]:
    given = {"em-join": [*PAPER, "--epochs", "0"], "recipe": PAPER}.get(options.part, [])
    labels = ["--labels", data / "train.csv", "--labels", data / "valid.csv"]
    cost = command(
        "match", *tables(data), *labels, "--project", project, *given, *prior_option(options.priors, data.name)
    )
    whole = accuracy(data, "truth.csv", project / "output").f1 if (data / "truth.csv").exists() else np.nan
    test = accuracy(data, "test.csv", project / "output").f1
    return {"Test F1": 100 * test, "Whole-table F1": 100 * whole, "Seconds": cost.seconds, "GB": cost.gigabytes}


def unlabelled(data: Path, project: Path, options: argparse.Namespace) -> dict[str, float]:
    cost = command("match", *tables(data), "--project", project, *prior_option(options.priors, data.name))
    found = accuracy(data, "truth.csv", project / "output")
    figures = {"Precision": 100 * found.precision, "Recall": 100 * found.recall, "F1": 100 * found.f1}
    figures |= {"Seconds": cost.seconds, "GB": cost.gigabytes}
    if options.peer:
        seconds = measured(*shlex.split(options.peer), data, project / "peer").seconds
        figures |= {"Peer's F1": 100 * accuracy(data, "truth.csv", project / "peer").f1, "Peer's seconds": seconds}
    return figures


def _pairs(table: pd.DataFrame) -> set[frozenset]:
    return {frozenset([(a, b), (c, d)]) for a, b, c, d in table[KEYS].itertuples(index=False)}


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def _predicted(data: Path, output: Path) -> set[frozenset]:
    if len(tables(data)) == 2:
        return _pairs(_read(output / "matches.csv").query("left_source != right_source"))
    entities = _read(output / "entities.csv")
    joined = entities.add_prefix("left_").merge(
        entities.add_prefix("right_"), left_on="left_entity_id", right_on="right_entity_id"
    )
    return {pair for pair in _pairs(joined) if len(pair) == 2}


def answered(data: Path, project: Path, options: argparse.Namespace) -> dict[str, float]:
    command("match", *tables(data), "--project", project, *prior_option(options.priors, data.name))
    before = accuracy(data, "truth.csv", project / "output").f1
    truth, asked = _pairs(_read(data / "truth.csv")), set()
    for number in range(ROUNDS):
        path = project / f"sheet{number}.csv"
        command("review", "--export", path, "--count", str(PAIRS_OF_A_SHEET), "--project", project)
        sheet = _read(path)
        sheet["label"] = [int(_pairs(sheet[at : at + 1]) <= truth) for at in range(len(sheet))]
        sheet.to_csv(path, index=False)
        asked |= _pairs(sheet)
        command("review", "--import", path, "--project", project)
        command("run", "--project", project)
    found, true = _predicted(data, project / "output") - asked, truth - asked
    return {
        "F1 with no labels": 100 * before,
        "F1 after 200 answers": 200 * len(found & true) / (len(found) + len(true)),
    }


PARTS = {
    "labelled": (labelled, LABELLED),
    "em-join": (labelled, ["abt_buy", "amazon_google", "dblp_acm"]),
    "recipe": (labelled, ["beer"]),
    "unlabelled": (unlabelled, WHOLE_TABLE),
    "large": (unlabelled, ["music_116k", "people_100k", "people_1m"]),
    "answered": (answered, WHOLE_TABLE),
}


def main(options: argparse.Namespace) -> None:
    measure, usual_sets = PARTS[options.part]
    results = []
    for name in options.sets or usual_sets:
        with tempfile.TemporaryDirectory() as project:
            results.append(measure(options.data / name, Path(project), options))
        if len(results) == 1:
            header("Set", *results[0])
        row(name, *results[-1].values())
    row("Mean", *(f"{mean:.2f}" for mean in pd.DataFrame(results).mean()))


if __name__ == "__main__":
    main(arguments(__doc__, sets=[], part=list(PARTS)))
