"""What the benchmarks share: their arguments, running the command as a user does, and scoring its output."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from sets import fold_without

from em_pipeline.quality.evaluation import Evaluation, evaluate
from em_pipeline.reading.pairs import read_pairs

KEYS = ["left_source", "left_id", "right_source", "right_id"]


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    gigabytes: float


def arguments(description: str, sets: list[str], **choices: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda path: Path(path).resolve(), help="the folder that holds the sets")
    for name, values in choices.items():
        parser.add_argument(name, choices=values)
    parser.add_argument("--sets", nargs="+", default=sets)
    parser.add_argument(
        "--priors", type=Path, help="train_prior.py's output: scores a set with a prior that never saw it"
    )
    parser.add_argument("--peer", help="a command to run beside each set, given the set's folder and an output folder")
    return parser.parse_args()


def prior_option(priors: Path | None, name: str) -> list[str | Path]:
    return ["--prior", priors.resolve() / "seed0" / fold_without(name)] if priors else []


def measured(*words: str | Path) -> Cost:
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(words, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


def command(*words: str | Path) -> Cost:
    return measured(sys.executable, "-m", "em_pipeline", *words)


def tables(folder: Path) -> list[Path]:
    return sorted(folder.glob("table*.csv"))


def accuracy(folder: Path, truth: str, output: Path) -> Evaluation:
    """Of the matches.csv and entities.csv in `output`; a peer writes only the one that is judged."""
    sources = [path.stem for path in tables(folder)]
    absent = {"matches": pd.DataFrame(columns=KEYS), "entities": pd.DataFrame({"source": sources})}
    found = {
        name: pd.read_csv(path, dtype=str, keep_default_na=False)
        if (path := output / f"{name}.csv").exists()
        else otherwise
        for name, otherwise in absent.items()
    }
    return evaluate(found["matches"], found["entities"], read_pairs(folder / truth, sources))


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")
