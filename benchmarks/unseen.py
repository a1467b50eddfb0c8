"""Accuracy with no settings on sets that the prior has not seen, as the mean over training seeds.

    python benchmarks/unseen.py DATA PART --priors DIR [--sets NAME...]

wider, names, whole    F1 over every pair, with no labels
answered               the wider sets after two sheets of 25 answers from the truth, over the pairs that were not asked
cases                  DATA is the folder of situations; each has entities.csv, and expect.csv with the pairs at issue

DIR is the output of train_prior.py. The library is called in this process, so that the seeds share one search.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import arguments, header, row
from sets import NAME_JOINS, SET_ASIDE, WHOLE_TABLE, WIDER, fold_without

from em_pipeline.candidates.search import find_candidates
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import keys_of, pair_keys
from em_pipeline.encoding.encoder import embed, fit_encoder
from em_pipeline.entities.linking import link
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.reading.tables import read_table
from em_pipeline.records.inference import infer_schema
from em_pipeline.records.serialized import serialize
from em_pipeline.records.table import Records
from em_pipeline.review.choosing import choose_pairs
from em_pipeline.scoring.scorer import fit_scorer
from em_pipeline.thresholds.tuning import tune_threshold
from examples import NO_LABELS

SHEETS, PAIRS_OF_A_SHEET = 2, 25
LEAST_RIGHT, MOST_FALSE = 0.9, 0.02  # for a case to pass: of each label, and of the true pairs
NOT_TABLES = {"truth", "train", "valid", "test", "entities", "expect"}

Figures = dict[str, float]


def pairs_within(groups: np.ndarray) -> np.ndarray:
    members = pd.DataFrame({"group": groups, "record": np.arange(len(groups))})
    joined = members.merge(members, on="group").query("record_x < record_y")
    return pair_keys(joined["record_x"].to_numpy(), joined["record_y"].to_numpy())


def accuracy(found: np.ndarray, true: np.ndarray) -> Figures:
    right = 100 * np.isin(found, true).sum()
    return {
        "Precision": right / max(len(found), 1),
        "Recall": right / len(true),
        "F1": 2 * right / (len(found) + len(true)),
    }


class SearchedSet:
    def __init__(self, folder: Path) -> None:
        tables = {path.stem: read_table(path) for path in folder.glob("*.csv") if path.stem not in NOT_TABLES}
        self.folder = folder
        self.records = Records({source: table.set_index(table.columns[0]) for source, table in tables.items()})
        self.settings = MatchingSettings(deduplicate=folder.name == "customers")
        self.serialized = serialize(self.records, infer_schema(self.records, self.settings), self.settings)
        self.embeddings = embed(fit_encoder(self.serialized, NO_LABELS, self.settings), self.serialized)
        self.candidates = find_candidates(self.serialized, self.embeddings, NO_LABELS)

    def listed(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The keys of a file's pairs, and their labels."""
        pairs = read_pairs(self.folder / name, self.records.sources)
        ends = (self.records.positions(pairs[f"{end}_source"], pairs[f"{end}_id"]) for end in ("left", "right"))
        return pair_keys(*ends), pairs["same"].to_numpy(bool)

    def resolve(self, prior: Path, labels: pd.DataFrame = NO_LABELS) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
        """The scores, each record's group, and the matches."""
        settings = self.settings.model_copy(update={"prior": str(prior)})
        _, scores = fit_scorer(self.serialized, self.embeddings, self.candidates, labels, settings)
        linkage = link(self.serialized, scores, tune_threshold(scores, labels, settings).value, labels, settings)
        return scores, linkage.groups, linkage.matches

    def predicted(self, groups: np.ndarray, matches: pd.DataFrame) -> np.ndarray:
        if len(self.records.sources) != 2:
            return pairs_within(groups)
        sources = self.records.source_numbers
        return keys_of(matches[sources[matches["left"]] != sources[matches["right"]]])


def unlabelled(data: SearchedSet, prior: Path) -> Figures:
    return accuracy(data.predicted(*data.resolve(prior)[1:]), np.unique(data.listed("truth.csv")[0]))


def answered(data: SearchedSet, prior: Path) -> Figures:
    true, labels = np.unique(data.listed("truth.csv")[0]), NO_LABELS
    scores, groups, matches = data.resolve(prior)
    before = accuracy(data.predicted(groups, matches), true)
    for _ in range(SHEETS):
        asked = choose_pairs(scores, groups, labels, PAIRS_OF_A_SHEET)[["left", "right"]]
        labels = pd.concat([labels, asked.assign(same=np.isin(keys_of(asked), true), chosen=True)], ignore_index=True)
        scores, groups, matches = data.resolve(prior, labels)
    after = accuracy(*(np.setdiff1d(pairs, keys_of(labels)) for pairs in (data.predicted(groups, matches), true)))
    return before | {"F1 after 50 answers": after["F1"]}


def case(data: SearchedSet, prior: Path) -> Figures:
    entities = read_table(data.folder / "entities.csv")
    entities = entities.iloc[np.argsort(data.records.positions(entities["source"], entities["id"]))]
    found, true = pairs_within(data.resolve(prior)[1]), pairs_within(pd.factorize(entities["entity"])[0])
    if not (data.folder / "expect.csv").exists():
        judged = (entities["kind"] != "tenant").to_numpy()  # only a rule could part these
        found, true = (keys[judged[keys >> 32] & judged[keys & 0xFFFFFFFF]] for keys in (found, true))
        return accuracy(found, true) | {"Passed": np.nan}
    expected, same = data.listed("expect.csv")
    right = np.isin(expected, found) == same
    passed = min(right[same].mean(), right[~same].mean()) >= LEAST_RIGHT
    return accuracy(found, true) | {
        "Passed": float(passed and len(np.setdiff1d(found, true)) <= MOST_FALSE * len(true))
    }


PARTS: dict[str, tuple[Callable[[SearchedSet, Path], Figures], list[str]]] = {
    "wider": (unlabelled, WIDER + SET_ASIDE),
    "answered": (answered, WIDER + SET_ASIDE),
    "names": (unlabelled, NAME_JOINS),
    "whole": (unlabelled, WHOLE_TABLE),
    "cases": (case, []),
}


def main(options: argparse.Namespace) -> None:
    measure, usual_sets = PARTS[options.part]
    seeds, results = sorted(options.priors.glob("seed*")), []
    for name in options.sets or usual_sets or sorted(path.name for path in options.data.iterdir() if path.is_dir()):
        data = SearchedSet(options.data / name)
        results.append(pd.DataFrame([measure(data, seed / fold_without(name)) for seed in seeds]))
        if len(results) == 1:
            header("Set", *results[0], "F1 by seed")
        row(name, *results[-1].mean(), ", ".join(f"{f1:.1f}" for f1 in results[-1]["F1"]))
    by_seed = pd.concat(results).groupby(level=0).mean()
    row("Mean", *(f"{mean:.2f}" for mean in by_seed.mean()), ", ".join(f"{f1:.2f}" for f1 in by_seed["F1"]))


if __name__ == "__main__":
    main(arguments(__doc__, sets=[], part=list(PARTS)))
