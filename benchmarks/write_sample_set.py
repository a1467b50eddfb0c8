"""Writes the demo's generated customers as a set for train_prior.py.

python benchmarks/write_sample_set.py DATA/sample
"""

import sys
from pathlib import Path

import pandas as pd

from em_pipeline.demo.data import write_sample

if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    sample = write_sample(folder, people=3000, seed=5)  # not the demo's own seed
    names = {
        path.stem: path.rename(folder / f"table{letter}.csv").stem
        for path, letter in zip(sample.sources, "AB", strict=True)
    }
    pd.read_csv(sample.truth, dtype=str).replace(names).to_csv(sample.truth, index=False)
