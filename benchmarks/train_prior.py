"""Trains the networks that score pairs without labels.

    python benchmarks/train_prior.py DATA... --out DIR

The DATA folders hold the sets named in sets.FOLDS. DIR gets `all`, trained on every set, which is
copied to em_pipeline/scoring/networks, and a folder for each fold, trained without that fold's sets. The benchmarks
score each set with the networks that never saw it.
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from operator import mul
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sets import FOLDS
from tasks import Task, load_set, tasks_of

from em_pipeline.candidates.search import find_candidates
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import ends
from em_pipeline.core.sharding import Columns, Held
from em_pipeline.encoding.encoder import embed, fit_encoder
from em_pipeline.records.schema import infer_schema
from em_pipeline.records.serialized import Serialized, serialize
from em_pipeline.scoring.comparison import Comparer
from em_pipeline.scoring.competition import Contest
from em_pipeline.scoring.network import Network
from em_pipeline.scoring.prior import STAGES, Evidence, Round
from em_pipeline.scoring.scorer import random_levels, source_sizes
from em_pipeline.scoring.screening import LEAST_SCREENED, Screening

NO_LABELS = pd.DataFrame({"left": [0], "right": [0], "same": [False], "chosen": [False]})[:0]
ROWS_OF_A_TASK = 4000
SHAPE_WEIGHTS = {"whole": 4, "remarks": 0.3}
WIDTH, MEMBERS, STEPS, BATCH = 32, 3, 2000, 512
# Noise on the inputs, in standard deviations. Features of a whole set get more, or they would serve to recognise it.
NOISE, NOISE_ON_A_SET = 0.2, 0.5
OF_A_SET = ("matched", "repeated", "few_records", "weights_support")


Rows = tuple[list[str], np.ndarray, np.ndarray, np.ndarray]  # the features' names and values, the truth, the weights


@dataclass
class Searched:
    """A task with its candidates."""

    serialized: Serialized
    embeddings: np.ndarray
    candidates: pd.DataFrame
    entities: np.ndarray

    def screening(self) -> tuple[Screening, np.ndarray]:
        """With the truth about each of its pairs."""
        screening = Screening.of(replace(self.serialized), self.candidates, NO_LABELS)  # a copy keeps no indexes here
        left, right = ends(screening.pairs)
        return screening, self.entities[left] == self.entities[right]


@dataclass
class Compared:
    """The pairs of a task that any of the screens passes."""

    same: np.ndarray
    features: Columns
    source_numbers: np.ndarray
    source_sizes: np.ndarray
    random_levels: np.ndarray
    surprise: float
    dates: np.ndarray

    def evidence(self, rows: np.ndarray) -> Evidence:
        def features(rows: np.ndarray) -> Columns:
            return {name: values[rows] for name, values in self.features.items()}

        contest = Contest(self.features["left"][rows], self.features["right"][rows], self.source_numbers)
        return Evidence(
            Held(features, [rows], "Loading"), contest, self.surprise, self.dates, self.features["known"][rows]
        )


@dataclass
class Example:
    set_name: str
    weight: float  # of each pair
    screen_rows: Rows
    task: Searched | Compared


def importance(same: np.ndarray, trigrams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample of a task's pairs that favours the important ones, and weights that undo the favour."""
    favour = np.where(same, 1, trigrams**2 + 0.02)
    chance = np.minimum(1, favour * ROWS_OF_A_TASK / max(favour.sum(), 1))
    rows = np.random.default_rng(0).random(len(same)) < chance
    return rows, 1 / chance[rows]


def as_rows(features: Columns, same: np.ndarray, weights: np.ndarray) -> Rows:
    return list(features), np.column_stack(list(features.values())), same, weights


def searched(task: Task) -> Example:
    records, entities = task.records()
    settings = MatchingSettings()
    serialized = serialize(records, infer_schema(records, settings), settings)
    embeddings = embed(fit_encoder(serialized, NO_LABELS, settings), serialized)
    found = Searched(
        replace(serialized), embeddings, find_candidates(serialized, embeddings, NO_LABELS, settings), entities
    )
    screening, same = found.screening()
    rows, weights = importance(same, screening.pairs["trigrams"].to_numpy())
    features = screening.features(*(column[rows] for column in screening.columns))
    # Each task counts about the same whatever its size, and a set as published counts for more.
    weight = SHAPE_WEIGHTS.get(task.shape.split()[0], 1) / (max(same.sum(), 0.15 * len(records)) + 40)
    return Example(task.set_name, weight, as_rows(features, same[rows], weights), found)


def compared(example: Example, screens: list[Network]) -> Example:
    screening, same = example.task.screening()
    rows = np.any([screening.passed(screen)[0] for screen in screens], axis=0)
    serialized, comparer = screening.serialized, Comparer(screening.serialized)
    evidence = screening.evidence(rows, comparer, example.task.embeddings, details=False)
    features = evidence.features.map(dict, [], "Gathering")
    context = (
        serialized.source_numbers,
        source_sizes(serialized),
        random_levels(serialized, comparer),
        comparer.surprise,
    )
    return replace(example, task=Compared(same[rows], features, *context, comparer.dates))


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


def fit_stage(examples: list[Example], samples: list[Rows]) -> Network:
    set_counts = Counter(example.set_name for example in examples)
    names, inputs, same, weights = zip(*samples, strict=True)
    shares = [example.weight / set_counts[example.set_name] ** 0.5 for example in examples]
    return fit_network(
        names[0], np.concatenate(inputs), np.concatenate(same), np.concatenate([*map(mul, weights, shares)])
    )


def train_screen(examples: list[Example]) -> Network:
    return fit_stage(examples, [example.screen_rows for example in examples])


def train_rounds(examples: list[Example], screen: Network) -> list[Network]:
    tasks, networks = [example.task for example in examples], [screen]
    log_odds = [screen.log_odds(task.features) for task in tasks]
    passed = [np.flatnonzero(expit(values) >= LEAST_SCREENED) for values in log_odds]
    log_odds = [values[rows] for values, rows in zip(log_odds, passed, strict=True)]
    evidence = [task.evidence(rows) for task, rows in zip(tasks, passed, strict=True)]
    for stage in STAGES[1:]:
        rounds, samples = [], []
        for task, rows, pairs, earlier in zip(tasks, passed, evidence, log_odds, strict=True):
            rounds.append(Round.adapted(pairs, earlier, task.random_levels, task.source_sizes, last=False))
            drawn, weights = importance(task.same[rows], task.features["trigrams"][rows])
            features = pairs.features.sample(drawn, rounds[-1].features_of, [earlier])
            samples.append(as_rows(features, task.same[rows[drawn]], weights))
        networks.append(fit_stage(examples, samples))
        if stage != STAGES[-1]:
            log_odds = [latest.log_odds(networks[-1]) for latest in rounds]
    return networks


def examples_of(folder: Path, stranger: Path) -> list[Example]:
    print(f"Preparing {folder.name}", flush=True)
    return [searched(task) for task in tasks_of(folder.name, load_set(folder), load_set(stranger))]


def without_each_fold(examples: list[Example]) -> dict[str, list[Example]]:
    left_out = {"all": [], **{f"fold{number}": fold for number, fold in enumerate(FOLDS)}}
    return {name: [example for example in examples if example.set_name not in fold] for name, fold in left_out.items()}


def main(data: list[Path], out: Path) -> None:
    sets = {path.name: path for folder in data for path in folder.iterdir()}
    folders = [sets[name] for fold in FOLDS for name in fold]
    # A stranger comes from the same fold, so that no set reaches the networks that leave it out.
    strangers = [sets[fold[-1] if name in fold[:2] else fold[0]] for fold in FOLDS for name in fold]
    with ProcessPoolExecutor(2, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        examples = [example for made in pool.map(examples_of, folders, strangers) for example in made]
        print("Training", flush=True)
        screens = [train_screen(kept) for kept in without_each_fold(examples).values()]
        kept = without_each_fold(list(pool.map(partial(compared, screens=screens), examples)))
        for name, networks in zip(kept, pool.map(train_rounds, kept.values(), screens), strict=True):
            (out / name).mkdir(parents=True, exist_ok=True)
            for stage, network in zip(STAGES, networks, strict=True):
                network.save(out / name / f"{stage}.safetensors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    main(**vars(parser.parse_args()))
