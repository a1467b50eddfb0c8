"""The pipeline's encoding beside a plain SentenceTransformer.encode, on the records of each set's validation pairs.

    python benchmarks/transformer_speed.py DATA [--sets NAME...] [--encoder NAME_OR_FOLDER] [--epochs N]

F1 is that of the best cut on those pairs' cosines. With --epochs, the encoder is then tuned on the training pairs.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import header, row, tables

from em_pipeline.encoding.transformer import PAPER_MODEL, TransformerEncoder, fastest_precision
from em_pipeline.reading.pairs import SIDES, read_pairs
from em_pipeline.records.serialized import SEPARATOR
from em_pipeline.thresholds.sweep import Ranking


def labelled_texts(folder, file):
    """The pairs' left texts, their right texts, and whether each pair is the same."""
    paths = tables(folder)
    pairs = read_pairs(folder / file, [path.stem for path in paths])
    sides = [
        pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id").loc[pairs[f"{side}_id"]]
        for path, side in zip(paths, SIDES, strict=True)
    ]
    return *(side.agg(SEPARATOR.join, axis=1) for side in sides), pairs["same"]


def measure(encode, left, right, same):
    """Records a second, and F1."""
    ends, distinct = pd.factorize(np.concatenate([left, right]))
    texts = distinct.tolist()
    encode(texts[:8])  # the first call sets up kernels
    started = time.perf_counter()
    vectors = encode(texts)
    speed = len(texts) / (time.perf_counter() - started)
    cosines = vectors[ends.reshape(2, -1)].prod(axis=0).sum(axis=1)
    return speed, 100 * Ranking(cosines, same).sweep().f1.max()


def compare_encoding(options):
    encoder = TransformerEncoder.pretrained(options.encoder)
    print(f"{encoder.model.device}, {fastest_precision(encoder.model.device)}\n")
    header("Set", "Plain, records a second", "Its F1", "Pipeline, records a second", "Its F1", "Speed-up")
    for name in options.sets:
        validation = labelled_texts(options.data / name, "valid.csv")
        plain = measure(partial(encoder.model.encode, normalize_embeddings=True), *validation)
        ours = measure(encoder.encode, *validation)
        row(name, *plain, *ours, ours[0] / plain[0])


def time_tuning(options):
    print()
    header("Set", "Tuning, pairs a second", "F1 after it")
    for name in options.sets:
        encoder = TransformerEncoder.pretrained(options.encoder)
        left, right, same = labelled_texts(options.data / name, "train.csv")
        started = time.perf_counter()
        encoder.tune(left, right, same, options.epochs)
        speed = options.epochs * len(same) / (time.perf_counter() - started)
        _, f1 = measure(encoder.encode, *labelled_texts(options.data / name, "valid.csv"))
        row(name, speed, f1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="+", default=["abt_buy", "dblp_acm", "amazon_google"])
    parser.add_argument("--encoder", default=PAPER_MODEL)
    parser.add_argument("--epochs", type=int, default=0)
    options = parser.parse_args()
    compare_encoding(options)
    if options.epochs:
        time_tuning(options)
