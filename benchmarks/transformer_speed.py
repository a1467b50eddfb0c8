"""How much faster the pipeline encodes records than a plain SentenceTransformer.encode, and how alike the vectors are.

Usage: python benchmarks/transformer_speed.py DATA [--records N]
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from em_pipeline.encoding.transformer import PAPER_MODEL, TransformerEncoder, fastest_precision

SETS = ["abt_buy", "dblp_acm", "amazon_google"]


def timed(encode, texts):
    encode(texts[:8])  # the first call sets up kernels
    wall, processor = time.perf_counter(), time.process_time()
    vectors = encode(texts)
    return vectors, time.perf_counter() - wall, time.process_time() - processor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--records", type=int, default=500)
    parser.add_argument("--encoder", default=PAPER_MODEL)
    arguments = parser.parse_args()
    encoder = TransformerEncoder.pretrained(arguments.encoder)
    print(f"{encoder.model.device}, {fastest_precision(encoder.model.device)}\n")
    print("| Set | Plain, records/s | Pipeline, records/s | Speed-up | In CPU time | Lowest cosine |")
    print("|---|---|---|---|---|---|")
    for name in SETS:
        table = pd.read_csv(arguments.data / name / "tableA.csv", dtype=str, keep_default_na=False, index_col=0)
        texts = table.agg(" <SEP> ".join, axis=1).drop_duplicates().sample(arguments.records, random_state=0).tolist()
        plain, plain_wall, plain_cpu = timed(lambda part: encoder.model.encode(part, normalize_embeddings=True), texts)
        ours, wall, cpu = timed(encoder.encode, texts)
        print(
            f"| {name} | {len(texts) / plain_wall:.0f} | {len(texts) / wall:.0f} | {plain_wall / wall:.1f} "
            f"| {plain_cpu / cpu:.1f} | {(plain * ours).sum(axis=1).min():.4f} |"
        )


if __name__ == "__main__":
    main()
