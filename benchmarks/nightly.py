"""What a night costs: a first run, a run with nothing changed, and a run with 1% of the rows changed.

Usage: python benchmarks/nightly.py DATA [--sets NAME] [--priors DIR]

Each changed row loses one character of its longest value. The run on the changed tables is compared with a fresh
project on the same tables. Times are for the whole command.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import arguments, command, prior_option

from em_pipeline import Project

CHANGED_SHARE = 0.01


def timed(title, folder, truth, *words):
    seconds, used, _ = command(*words, "--project", folder)
    print(f"| {title} | {seconds:.1f} | {used:.1f} | {100 * Project(folder).evaluate(truth).f1:.2f} |", flush=True)
    return Project(folder).published().table("entities").set_index(["source", "id"])["entity_id"]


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


def main(data, scratch, options):
    files = [Path(shutil.copyfile(path, scratch / path.name)) for path in sorted(data.glob("table*.csv"))]
    truth, nightly, random = data / "truth.csv", scratch / "nightly", np.random.default_rng(0)
    print("| Run | Seconds | Processor seconds | F1 |\n|---|---|---|---|")
    before = timed("First", nightly, truth, "match", *files, *options)
    timed("Nothing changed", nightly, truth, "run")
    changed = [key for path in files for key in change_rows(path, random)]
    after = timed("1% of the rows changed", nightly, truth, "run")
    timed("A fresh project on those rows", scratch / "fresh", truth, "match", *files, *options)
    print(f"\nUntouched records that kept their entity id: {(before == after).drop(changed).mean():.2%}")


if __name__ == "__main__":
    given = arguments(__doc__, sets=["music_116k"])
    with tempfile.TemporaryDirectory() as folder:
        main(given.data / given.sets[0], Path(folder), prior_option(given.priors, given.sets[0]))
