"""How long the review page keeps a person waiting, and what the report and an explanation cost.

Usage: python benchmarks/review_latency.py DATA [SET] [--project DIR]

Matches the set (by default historical_50k), starts `em-pipeline review` and answers 200 questions from truth.csv, with
the requests that the page makes. The first time runs from starting the command. Each later one runs from sending an
answer to having the next question, and includes the write to disk. With --project, the run is kept for next time.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd

from em_pipeline import Project
from em_pipeline.explaining.findings import Findings
from em_pipeline.reporting.report import render_report

ANSWERS = 200
COMMAND = [sys.executable, "-m", "em_pipeline"]


def timed(work, *arguments, **options):
    started = time.perf_counter()
    return work(*arguments, **options), time.perf_counter() - started


def call(url, action, **values):
    request = Request(f"{url}api/{action}", json.dumps(values).encode(), {"Content-Type": "application/json"})
    with urlopen(request) as response:
        return json.load(response)


def measure(folder, truth):
    started = time.perf_counter()
    server = subprocess.Popen([*COMMAND, "review", "--project", folder, "--port", "0"], stdout=subprocess.PIPE)
    try:
        url = re.search(r"http://\S+", server.stdout.readline().decode())[0]
        state = call(url, "question")
        print(f"| First question | {time.perf_counter() - started:.1f} s |")
        waits, settled = [], []
        while len(waits) < ANSWERS and state["question"]:
            left, right = state["question"]["left"], state["question"]["right"]
            same = (*left, *right) in truth or (*right, *left) in truth
            state, seconds = timed(call, url, "answer", left=left, right=right, label="same" if same else "different")
            waits.append(1000 * seconds)
            settled += [len(waits)] * state["settled"]
        print(f"| Next question, median and slowest of {len(waits)} | {np.median(waits):.0f} ms, {max(waits):.0f} ms |")
        print(f"| First said that answers had stopped helping | {f'after {settled[0]}' if settled else 'never'} |")
        print(f"| First search, which clusters with the answers | {timed(call, url, 'search', query='a')[1]:.2f} s |")
    finally:
        server.terminate()
        server.wait()
    pair = [":".join(left), ":".join(right)]
    seconds = timed(subprocess.run, [*COMMAND, "explain", *pair, "--project", folder], check=True, capture_output=True)[
        1
    ]
    print(f"| `em-pipeline explain` | {seconds:.1f} s |")
    print(
        f"| Drawing the report | {timed(render_report, Findings.of(Project(folder).published()), None, [])[1]:.2f} s |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("set", nargs="?", default="historical_50k")
    parser.add_argument("--project", type=Path)
    options = parser.parse_args()
    source = options.data / options.set
    truth = set(pd.read_csv(source / "truth.csv", dtype=str).itertuples(index=False, name=None))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.project or Path(scratch, "run")
        files = [] if (folder / "pipeline.yaml").exists() else sorted(source.glob("table*.csv"))
        subprocess.run(
            [*COMMAND, "match" if files else "run", *files, "--project", folder], check=True, stdout=sys.stderr
        )
        measure(shutil.copytree(folder, Path(scratch, "reviewed"), symlinks=True), truth)


if __name__ == "__main__":
    main()
