"""What a night costs: a first run, a run with nothing changed, and a run with 1% of the rows changed.

Usage: python benchmarks/nightly.py DATA [--set music_116k]

Each changed row loses one character of its longest value. The run on the changed tables is compared with a fresh
project on the same tables. Times are for the whole command.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from em_pipeline import Project

CHANGED_SHARE = 0.01


def timed(title, folder, truth, *arguments):
    started, used = time.perf_counter(), processor_seconds()
    command = [sys.executable, "-m", "em_pipeline", *arguments, "--project", folder]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, used = time.perf_counter() - started, processor_seconds() - used
    print(f"| {title} | {seconds:.1f} | {used:.1f} | {100 * Project(folder).evaluate(truth).f1:.2f} |", flush=True)
    return Project(folder).published().table("entities").set_index(["source", "id"])["entity_id"]


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def change_rows(path, random):
    """Returns the keys of the rows that it changed."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id")
    changed = random.choice(table.index, round(CHANGED_SHARE * len(table)), replace=False)
    for key in changed:
        column = table.loc[key].str.len().idxmax()
        value = table.at[key, column]
        place = random.integers(max(len(value), 1))
        table.at[key, column] = value[:place] + value[place + 1 :]
    table.to_csv(path)
    return [(path.stem, key) for key in changed]


def main(data, scratch):
    files = [Path(shutil.copyfile(path, scratch / path.name)) for path in sorted(data.glob("table*.csv"))]
    truth, nightly, random = data / "truth.csv", scratch / "nightly", np.random.default_rng(0)
    print("| Run | Seconds | Processor seconds | F1 |\n|---|---|---|---|")
    before = timed("First", nightly, truth, "match", *files)
    timed("Nothing changed", nightly, truth, "run")
    changed = [key for path in files for key in change_rows(path, random)]
    after = timed("1% of the rows changed", nightly, truth, "run")
    timed("A fresh project on those rows", scratch / "fresh", truth, "match", *files)
    print(f"\nUntouched records that kept their entity id: {(before == after).drop(changed).mean():.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", default="music_116k")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(options.data.resolve() / options.set, Path(folder))
