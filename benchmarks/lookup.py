"""`Project.lookup`: its time in a new process and once warm, and how often it finds the record's true entity.

    python benchmarks/lookup.py DATA [--sets NAME...] [--priors DIR]

200 records that have duplicates are taken out of the table before the run, and then looked up.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import arguments, command, header, prior_option, row

from em_pipeline import Project

LOOKUPS = 200


def main(data: Path, priors: Path | None, scratch: Path) -> None:
    table = pd.read_csv(data / "tableA.csv", dtype=str, keep_default_na=False).set_index("id")
    truth = pd.read_csv(data / "truth.csv", dtype=str)
    partners = pd.concat(
        [truth.set_index(f"{one}_id")[f"{other}_id"] for one, other in [("left", "right"), ("right", "left")]]
    )
    asked = partners.index.unique().to_series().sample(LOOKUPS, random_state=0)
    table.drop(asked).to_csv(scratch / "tableA.csv")
    command("match", scratch / "tableA.csv", "--project", scratch, *prior_option(priors, data.name))
    values = [f"{column}={value}" for column, value in table.loc[asked.iloc[0]].items()]
    cold = command("lookup", *values, "--project", scratch)
    project, seconds, right, wrong = Project(scratch), [], 0, 0
    for key in asked:
        record = table.loc[key].to_dict()
        started = time.perf_counter()
        found = project.lookup(record)
        seconds.append(time.perf_counter() - started)
        if len(found):
            is_right = found["id"].iloc[0] in set(partners.loc[[key]])
            right, wrong = right + is_right, wrong + (not is_right)
    median, slow = 1000 * np.percentile(seconds[1:], [50, 95])
    row(data.name, cold.seconds, median, slow, right, wrong, LOOKUPS - right - wrong)


if __name__ == "__main__":
    options = arguments(__doc__, sets=["historical_50k", "people_1m"])
    header("Set", "The command, s", "Warm median, ms", "95th percentile", "Right", "Wrong", "No entity")
    for name in options.sets:
        with tempfile.TemporaryDirectory() as folder:
            main(options.data / name, options.priors, Path(folder))
