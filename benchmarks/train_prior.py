"""Trains the networks that score pairs without labels.

    python benchmarks/train_prior.py DATA... --out DIR

The DATA folders hold the sets named in sets.FOLDS. DIR gets `all`, trained on every set, which is
copied to em_pipeline/scoring/networks, and a folder for each fold, trained without that fold's sets. The benchmarks
score each set with the networks that never saw it.
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sets import FOLDS
from tasks import Task, load_set, tasks_of

from em_pipeline.candidates.search import find_candidates
from em_pipeline.encoding.encoder import embed, fit_encoder
from em_pipeline.pairs import ends
from em_pipeline.records.schema import infer_schema
from em_pipeline.records.serialized import serialize
from em_pipeline.scoring.comparison import Comparer
from em_pipeline.scoring.competition import Contest
from em_pipeline.scoring.network import Network
from em_pipeline.scoring.prior import LEAST_SCREENED, STAGES, Evidence
from em_pipeline.scoring.scorer import Screening, random_levels, source_sizes
from em_pipeline.settings import MatchingSettings
from em_pipeline.sharding import Columns

NO_LABELS = pd.DataFrame({"left": [0], "right": [0], "same": [False], "chosen": [False]})[:0]
ROWS_OF_A_TASK = 4000
WIDTH, MEMBERS, STEPS, BATCH = 32, 3, 2000, 512
# Noise on the inputs, in standard deviations. Features of a whole set get more, or they would serve to recognise it.
NOISE, NOISE_ON_A_SET = 0.2, 0.5
OF_A_SET = ("matched", "repeated", "few_records", "weights_support")


@dataclass
class Example:
    """A task's candidates with their features and the truth."""

    set_name: str
    shape: str
    pairs: pd.DataFrame
    same: np.ndarray
    screening: Columns
    comparison: Columns
    source_numbers: np.ndarray
    source_sizes: np.ndarray
    random_levels: np.ndarray
    surprise: float

    def evidence(self, rows: np.ndarray) -> Evidence:
        features = {name: values[rows] for name, values in self.comparison.items()}
        contest = Contest(*ends(self.pairs[rows]), self.source_numbers)
        return Evidence(features, contest, self.surprise, np.full(rows.sum(), np.nan, np.float32))


def prepare(task: Task) -> Example:
    records, entities = task.records()
    settings = MatchingSettings()
    serialized = serialize(records, infer_schema(records, settings), settings)
    embeddings = embed(fit_encoder(serialized, NO_LABELS, settings), serialized)
    candidates = find_candidates(serialized, embeddings, NO_LABELS, settings)
    screening, comparer = Screening.of(serialized, candidates, NO_LABELS), Comparer(serialized)
    left, right = ends(screening.pairs)
    return Example(
        task.set_name,
        task.shape,
        screening.pairs[["left", "right"]],
        entities[left] == entities[right],
        screening.features,
        screening.evidence(np.ones(len(left), bool), comparer, embeddings, details=False).features,
        serialized.source_numbers,
        source_sizes(serialized),
        random_levels(serialized, comparer),
        comparer.surprise,
    )


def training_rows(features: Columns, same: np.ndarray, importance: np.ndarray) -> tuple[np.ndarray, ...]:
    """A sample of a task's pairs that favours the important ones, with weights that undo the favour."""
    chance = np.minimum(1, importance * ROWS_OF_A_TASK / max(importance.sum(), 1))
    rows = np.random.default_rng(0).random(len(same)) < chance
    return np.column_stack([values[rows] for values in features.values()]), same[rows], 1 / chance[rows]


def task_weight(example: Example, set_counts: Counter[str]) -> float:
    """Each task counts about the same whatever its size, and a set as published counts for more."""
    size = max(example.same.sum(), 0.15 * len(example.source_numbers)) + 40
    return (4 if example.shape == "whole" else 1) / size / set_counts[example.set_name] ** 0.5


def fit_network(names: list[str], inputs: np.ndarray, same: np.ndarray, weights: np.ndarray) -> Network:
    """Several small networks are trained side by side, and joined into one that averages them."""
    torch.manual_seed(0)
    drawn = np.random.default_rng(0).choice(len(same), (STEPS, MEMBERS, BATCH), p=weights / weights.sum())
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    x, y = torch.tensor((inputs - mean) / spread, dtype=torch.float32), torch.tensor(same, dtype=torch.float32)
    noise = torch.tensor([NOISE_ON_A_SET if name.startswith(OF_A_SET) else NOISE for name in names])
    noises = torch.randn(64, MEMBERS, BATCH, len(names)) * noise
    shapes = [(len(names), WIDTH), (WIDTH, WIDTH), (WIDTH, 1)]
    matrices = [(torch.randn(MEMBERS, *shape) / shape[0] ** 0.5).requires_grad_() for shape in shapes]
    biases = [torch.zeros(MEMBERS, 1, shape[1], requires_grad=True) for shape in shapes]
    optimizer = torch.optim.AdamW([{"params": matrices}, {"params": biases, "weight_decay": 0}], weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=STEPS)
    for step, batch in enumerate(torch.tensor(drawn)):
        values = x[batch] + noises[step % len(noises)]
        for number, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
            values = torch.baddbmm(bias, values.relu() if number else values, matrix)
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(values[..., 0], y[batch]).backward()
        optimizer.step()
        schedule.step()
    first = torch.cat(list(matrices[0]), dim=1).detach().numpy() / spread[:, None]
    layers = [
        (first, biases[0].detach().numpy().ravel() - mean @ first),
        (torch.block_diag(*matrices[1]).detach().numpy(), biases[1].detach().numpy().ravel()),
        (torch.cat(list(matrices[2])).detach().numpy() / MEMBERS, biases[2].detach().numpy().mean(axis=0)[0]),
    ]
    return Network(names, [(matrix.astype(np.float32), bias.astype(np.float32)) for matrix, bias in layers])


def fit_stage(examples: list[Example], features: list[Columns], rows: list[np.ndarray]) -> Network:
    set_counts = Counter(example.set_name for example in examples)
    samples = []
    for example, columns, kept in zip(examples, features, rows, strict=True):
        same = example.same[kept]
        inputs, same, weights = training_rows(columns, same, np.where(same, 1, columns["trigrams"] ** 2 + 0.02))
        samples.append((inputs, same, weights * task_weight(example, set_counts)))
    return fit_network(list(features[0]), *map(np.concatenate, zip(*samples, strict=True)))


def train(examples: list[Example]) -> dict[str, Network]:
    features = [example.screening for example in examples]
    networks = {STAGES[0]: fit_stage(examples, features, [np.ones(len(e.same), bool) for e in examples])}
    log_odds = [networks[STAGES[0]].log_odds(columns) for columns in features]
    rows = [expit(values) >= LEAST_SCREENED for values in log_odds]
    log_odds = [values[kept] for values, kept in zip(log_odds, rows, strict=True)]
    evidence = [example.evidence(kept) for example, kept in zip(examples, rows, strict=True)]
    for stage in STAGES[1:]:
        features = [
            pairs.round_features(values, pairs.adapt(values, example.random_levels, example.source_sizes), False)
            for example, pairs, values in zip(examples, evidence, log_odds, strict=True)
        ]
        networks[stage] = fit_stage(examples, features, rows)
        log_odds = [networks[stage].log_odds(columns) for columns in features]
    return networks


def examples_of(folder: Path, stranger: Path) -> list[Example]:
    print(f"Preparing {folder.name}", flush=True)
    return [prepare(task) for task in tasks_of(folder.name, load_set(folder), load_set(stranger))]


def train_into(folder: Path, examples: list[Example]) -> None:
    print(f"Training {folder.name}", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    for stage, network in train(examples).items():
        network.save(folder / f"{stage}.safetensors")


def main(data: list[Path], out: Path) -> None:
    sets = {path.name: path for folder in data for path in folder.iterdir()}
    folders = [sets[name] for fold in FOLDS for name in fold]
    # A stranger comes from the same fold, so that no set reaches the networks that leave it out.
    strangers = [sets[fold[-1] if name in fold[:2] else fold[0]] for fold in FOLDS for name in fold]
    with ProcessPoolExecutor(2, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        examples = [example for made in pool.map(examples_of, folders, strangers) for example in made]
        left_out = {"all": [], **{f"fold{number}": fold for number, fold in enumerate(FOLDS)}}
        kept = [[example for example in examples if example.set_name not in fold] for fold in left_out.values()]
        list(pool.map(train_into, [out / name for name in left_out], kept))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    main(**vars(parser.parse_args()))
