"""How often an audit's intervals hold the truth, and how wide they are.

    python benchmarks/audit.py DATA --priors DIR [--sets NAME...] [--cache DIR] [--audits N] [--count N]

Each set is matched once with no labels, by networks that never saw it, and then audited many times with answers from
the truth. The folder given as --cache keeps the results and the wider search for the next time.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import header, row
from sets import SET_ASIDE, WIDER, fold_without
from unseen import SearchedSet, accuracy, pairs_within

from em_pipeline.auditing.estimation import precision, recall
from em_pipeline.auditing.neighbours import wider_neighbours
from em_pipeline.auditing.pools import Linked
from em_pipeline.auditing.sampling import Sampler
from em_pipeline.core.pairs import from_keys, keys_of, places
from em_pipeline.store.accuracy import USUAL_PAIRS, Interval
from em_pipeline.store.audits import Tally


def match_once(folder: Path, priors: Path, file: Path) -> None:
    data = SearchedSet(folder)
    scores, groups, matches = data.resolve(priors / "seed0" / fold_without(folder.name))
    neighbours = wider_neighbours(data.serialized, data.serialized.compared, data.candidates, scores)
    np.savez(
        file,
        true=np.unique(data.listed("truth.csv")[0]),
        sources=data.serialized.source_numbers,
        groups=groups,
        matches=keys_of(matches),
        match_scores=matches["score"],
        neighbours=keys_of(neighbours),
        similarity=neighbours["similarity"],
        score=neighbours["score"],
    )


def load(file: Path) -> tuple[Linked, np.ndarray]:
    """The results, and the keys of the true pairs."""
    kept = np.load(file)
    matches = from_keys(kept["matches"]).assign(score=kept["match_scores"])
    neighbours = from_keys(kept["neighbours"]).assign(similarity=kept["similarity"], score=kept["score"])
    return Linked(kept["sources"], kept["groups"], matches, neighbours, across=kept["sources"].any()), kept["true"]


def predicted(linked: Linked) -> np.ndarray:
    if not linked.across:
        return pairs_within(linked.groups)
    matches = linked.matches
    return keys_of(matches[linked.sources[matches["left"]] != linked.sources[matches["right"]]])


def answered(sampler: Sampler, drawn: dict[int, int], true: np.ndarray) -> tuple[list[Tally], list[Tally]]:
    """The tallies of the matches, and of the misses."""
    strata, same = np.array(list(drawn.values())), places(true, np.array(list(drawn))) >= 0
    tallies: dict[bool, list[Tally]] = {True: [], False: []}
    for number, stratum in enumerate(sampler.strata):
        answers = same[strata == number]
        tallies[stratum.matched].append(Tally(stratum.size, int(answers.sum()), int((~answers).sum())))
    return tallies[True], tallies[False]


def judged(name: str, interval: Interval | None, truth: float) -> dict[str, float]:
    """In percent. An audit that gives no figure counts as wrong, and as wide as can be."""
    if interval is None:
        return {name: truth, f"{name}: held": 0, f"{name}: width": 100, f"{name}: error": np.nan}
    return {
        name: truth,
        f"{name}: held": 100 * (interval.low <= round(truth / 100, 4) <= interval.high),
        f"{name}: width": 100 * (interval.high - interval.low),
        f"{name}: error": abs(100 * interval.estimate - truth),
    }


def audits(linked: Linked, true: np.ndarray, options: argparse.Namespace) -> pd.DataFrame:
    sampler, truth, rows = Sampler(linked), accuracy(predicted(linked), true), []
    for seed in range(options.audits):
        matches, misses = answered(sampler, sampler.draw(options.count, {}, np.random.default_rng(seed)), true)
        rows.append(
            judged("Precision", precision(matches), truth["Precision"])
            | judged("Recall", recall(matches, misses), truth["Recall"])
        )
    return pd.DataFrame(rows)


def main(options: argparse.Namespace) -> None:
    means = []
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        for name in options.sets:
            if not (file := cache / f"{name}.npz").exists():
                match_once(options.data / name, options.priors, file)
            means.append(audits(*load(file), options).mean())
            if len(means) == 1:
                header("Set", *means[0].index)
            row(name, *means[-1])
    row("Mean", *pd.DataFrame(means).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--priors", type=Path, required=True, help="train_prior.py's output")
    parser.add_argument("--sets", nargs="+", default=WIDER + SET_ASIDE)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--audits", type=int, default=100, help="of each set")
    parser.add_argument("--count", type=int, default=USUAL_PAIRS, help="pairs in each audit")
    main(parser.parse_args())
