"""The pipeline's encoding beside a plain SentenceTransformer.encode, on the records of each set's validation pairs.

    python benchmarks/transformer_speed.py DATA [--sets NAME...]

F1 is that of the best cut on those pairs' cosines.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from harness import arguments, header, row, tables

from em_pipeline.encoding.transformer import PAPER_MODEL, TransformerEncoder, fastest_precision
from em_pipeline.reading.pairs import SIDES, read_pairs
from em_pipeline.records.serialized import SEPARATOR
from em_pipeline.thresholds.sweep import Ranking


def measure(encode, texts, ends, same):
    """Records a second, and F1."""
    encode(texts[:8])  # the first call sets up kernels
    started = time.perf_counter()
    vectors = encode(texts)
    speed = len(texts) / (time.perf_counter() - started)
    return speed, 100 * Ranking(vectors[ends].prod(axis=0).sum(axis=1), same).sweep().f1.max()


def main(options):
    encoder = TransformerEncoder.pretrained(PAPER_MODEL)
    print(f"{encoder.model.device}, {fastest_precision(encoder.model.device)}\n")
    header("Set", "Plain, records a second", "Its F1", "Pipeline, records a second", "Its F1", "Speed-up")
    for name in options.sets:
        paths = tables(options.data / name)
        pairs = read_pairs(options.data / name / "valid.csv", [path.stem for path in paths])
        sides = [
            pd.read_csv(path, dtype=str, keep_default_na=False).set_index("id").loc[pairs[f"{side}_id"]]
            for path, side in zip(paths, SIDES, strict=True)
        ]
        ends, texts = pd.factorize(np.concatenate([side.agg(SEPARATOR.join, axis=1) for side in sides]))
        given = texts.tolist(), ends.reshape(2, -1), pairs["same"]
        plain = measure(partial(encoder.model.encode, normalize_embeddings=True), *given)
        ours = measure(encoder.encode, *given)
        row(name, *plain, *ours, ours[0] / plain[0])


if __name__ == "__main__":
    main(arguments(__doc__, sets=["abt_buy", "dblp_acm", "amazon_google"]))
