"""How long the review page keeps a person waiting, and what an explanation costs.

    python benchmarks/review_latency.py DATA [--sets NAME...] [--priors DIR]

Matches the set (by default historical_50k), starts `em-pipeline review` and answers 200 questions from truth.csv, with
the requests that the page makes. The first time runs from starting the command. Each later one runs from sending an
answer to having the next question, and includes the write to disk.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
from harness import arguments, command, prior_option, tables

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
            settled += [len(waits)] * state["is_enough"]
        print(f"| Next question, median and slowest of {len(waits)} | {np.median(waits):.0f} ms, {max(waits):.0f} ms |")
        print(f"| First said that answers had stopped helping | {f'after {settled[0]}' if settled else 'never'} |")
        print(f"| First search, which clusters with the answers | {timed(call, url, 'search', query='a')[1]:.2f} s |")
    finally:
        server.terminate()
        server.wait()
    explained = command("explain", ":".join(left), ":".join(right), "--project", folder)
    print(f"| `em-pipeline explain` | {explained.seconds:.1f} s |")


if __name__ == "__main__":
    options = arguments(__doc__, sets=["historical_50k"])
    for name in options.sets:
        true_pairs = pd.read_csv(options.data / name / "truth.csv", dtype=str).itertuples(index=False, name=None)
        with tempfile.TemporaryDirectory() as project:
            command("match", *tables(options.data / name), "--project", project, *prior_option(options.priors, name))
            measure(project, set(true_pairs))
