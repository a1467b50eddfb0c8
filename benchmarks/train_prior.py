"""Trains the networks that score pairs without labels.

    python benchmarks/train_prior.py DATA --out DIR [--seeds N]

DATA holds the sets named in sets.FOLDS. DIR gets a folder for each seed. In it is a folder for each fold, trained
without that fold's sets. The first seed also has `all`, trained on every set, which is copied to
em_pipeline/scoring/networks. The benchmarks score each set with the networks that never saw it.
"""

import argparse
import multiprocessing
import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from invented import MAKERS
from networks import fit_network
from sets import FOLDS
from tasks import invented_tasks, load_set, tasks_of
from threadpoolctl import threadpool_limits

from em_pipeline.scoring.network import Network
from em_pipeline.scoring.prior import ROUNDS, Prior
from em_pipeline.scoring.rounds import NOT_FEATURES, Beliefs, Round
from examples import Compared, Rows, Searched, as_rows

LEFT_OUT = {"all": [], **{f"fold{number}": fold for number, fold in enumerate(FOLDS)}}
SHAPE_WEIGHTS = {"whole": 6, "fewer": 2, "worn,": 2, "remarks": 0.3}  # by the first word; the others count once
SET_WEIGHTS = {  # the others count once
    **{"people": 6, "organizations": 2.5, "catalogues": 2, "offers": 1.5, "payments": 1.5},
    **{"publications": 0.6, "surveys": 0.7},
    # Their truth has gaps, or takes "same" more widely than most users would.
    **dict.fromkeys(["hoover_companies", "nyc_nonprofits", "patstat", "alaska_notebooks", "sigmod_notebooks2"], 0.5),
}
NAME_JOIN_WEIGHT = 0.3
_MATCHES_IMAGINED = 0.1, 30  # in a task with few: a share of its records, and a number

_work: Callable[[Any], Any]


def _call(item: Any) -> Any:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        return _work(item)


def on_processes(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """The processes are forked, so that the examples which `work` holds are not copied."""
    global _work
    _work = work
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        return pool.map(_call, items, chunksize=1)


def search(data: Path, name: str) -> list[tuple[Searched, Rows]]:
    print(f"Preparing {name}", flush=True)
    if name in MAKERS:
        tasks = invented_tasks(name)
    else:
        # A stranger comes from the same fold, so that no set reaches the networks that leave it out.
        fold = next(fold for fold in FOLDS if name in fold)
        tasks = tasks_of(name, load_set(data / name), load_set(data / fold[3 if name == fold[0] else 0]))
    return [(task.light(), task.screen_rows()) for task in map(Searched.of, tasks)]


def pair_weights(tasks: list[Searched], screen_rows: list[Rows]) -> np.ndarray:
    """For each task, what one of its pairs counts. Sets count about the same, and so do the tasks of a set."""
    shapes = [SHAPE_WEIGHTS.get(task.shape.split()[0], 1) for task in tasks]
    totals: Counter[str] = Counter()
    for task, shape in zip(tasks, shapes, strict=True):
        totals[task.set_name] += shape
    share, number = _MATCHES_IMAGINED
    weights = []
    for task, rows, shape in zip(tasks, screen_rows, shapes, strict=True):
        of_set = NAME_JOIN_WEIGHT if task.set_name.startswith("names_") else SET_WEIGHTS.get(task.set_name, 1)
        askers = np.bincount(task.serialized.source_numbers)
        matches = max(rows.weights @ rows.same, share * askers.min()) + number
        weights.append(of_set * shape / totals[task.set_name] / matches)
    return np.array(weights)


def fit_stage(samples: list[Rows], weights: np.ndarray, seed: int) -> Network:
    names, values, same, undone = zip(*samples, strict=True)
    of_pairs = np.concatenate([weight * of_task for weight, of_task in zip(weights, undone, strict=True)])
    return fit_network(names[0], np.concatenate(values), np.concatenate(same), of_pairs, seed)


def fit_prior(tasks: list[Compared], weights: np.ndarray, screen: Network, fold: str, seed: int) -> Prior:
    screened = [screen.log_odds(task.features) for task in tasks]
    passed = [np.flatnonzero(odds >= task.marks[fold]) for task, odds in zip(tasks, screened, strict=True)]
    evidence = [task.evidence(rows) for task, rows in zip(tasks, passed, strict=True)]
    samples = [task.sample(rows) for task, rows in zip(tasks, passed, strict=True)]

    def fit(features_of: Callable[[int, np.ndarray], dict[str, np.ndarray]]) -> Network:
        rows = [
            as_rows(features_of(n, drawn), tasks[n].same[passed[n][drawn]], undone)
            for n, (drawn, undone) in enumerate(samples)
        ]
        return fit_stage(rows, weights, seed)

    of_rivals = {*screen.features} - {"words", "trigrams", "evidence", "shorter", "lopsided", "few_records"}
    by_itself = [
        name for name, values in tasks[0].features.items() if values.ndim == 1 and name not in NOT_FEATURES | of_rivals
    ]
    likeness = fit(lambda n, drawn: {name: tasks[n].features[name][passed[n][drawn]] for name in by_itself})
    beliefs = [
        Beliefs.first(odds[rows], pairs.likeness(likeness))
        for odds, rows, pairs in zip(screened, passed, evidence, strict=True)
    ]
    networks, rounds = [], []
    while len(networks) < ROUNDS:
        if networks:
            beliefs = [Beliefs(last.start.likeness, last.log_odds(networks[-1])) for last in rounds]
        rounds[:] = [
            Round.adapted(pairs, start, task.population, is_last=False)
            for task, pairs, start in zip(tasks, evidence, beliefs, strict=True)
        ]
        networks.append(
            fit(lambda n, drawn: evidence[n].features.sample(drawn, rounds[n].features_of, rounds[n].arrays))
        )
    return Prior(screen, likeness, networks)


def main(data: Path, out: Path, seeds: int) -> None:
    names = [*MAKERS, *(name for fold in FOLDS for name in fold)]
    made = [example for of_set in on_processes(lambda name: search(data, name), names) for example in of_set]
    searched, screen_rows = [task for task, _ in made], [rows for _, rows in made]
    weights = pair_weights(searched, screen_rows)
    kept = {
        fold: [n for n, task in enumerate(searched) if task.set_name not in names] for fold, names in LEFT_OUT.items()
    }
    runs = [(seed, fold) for seed in range(seeds) for fold in LEFT_OUT if fold != "all" or not seed]

    def fit_screen(run: tuple[int, str]) -> Network:
        seed, fold = run
        return fit_stage([screen_rows[n] for n in kept[fold]], weights[kept[fold]], seed)

    print("Training the screens", flush=True)
    screens = {
        f"seed{seed}/{fold}": screen for (seed, fold), screen in zip(runs, on_processes(fit_screen, runs), strict=True)
    }
    compared = on_processes(lambda n: Compared.of(searched[n], screens), range(len(searched)))

    def fit_rest(run: tuple[int, str]) -> None:
        seed, fold = run
        name = f"seed{seed}/{fold}"
        fit_prior([compared[n] for n in kept[fold]], weights[kept[fold]], screens[name], name, seed).save(out / name)
        print(f"Trained {name}", flush=True)

    on_processes(fit_rest, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=1)
    main(**vars(parser.parse_args()))
