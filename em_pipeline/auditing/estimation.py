"""Precision and recall, with 95% intervals, from the answers in each stratum.

Each interval is the middle of a posterior for the number of true pairs among those that were not asked, so it shrinks
to a point when all were. For the matches the prior is one imagined pair, shared between the strata by their size. It
leans against each end of the interval, which therefore lies halfway between Jeffreys' and Clopper and Pearson's.

That will not do for the misses: ten answers of "different" from a stratum of a million pairs would leave room for a
hundred thousand matches. But their strata are ranked, so the prior is that each is poorer in matches than the one
before, by an uncertain factor. The scores decide only that order, and never a level.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import expit, log_expit, softmax

from em_pipeline.store.accuracy import Interval
from em_pipeline.store.audits import Tally

LOW, HIGH = 0.025, 0.975
_DRAWS = 10_000
_JEFFREYS = 0.5
_CAUTION = 0.25  # how far the imagined pair leans
_LOG_ODDS = np.linspace(-14, 8, 441)  # that a pair of some stratum is true
# From one stratum of misses to the next, the log-odds fall by about _FALL for each e-fold step down the ranks.
_FALL, _SPREAD_OF_THE_FALL = 1.1, 1.0
_CHANCE_OF_A_CLIFF = 0.1  # a fall to any depth: in clean data the missed matches simply come to an end


def precision(matches: Sequence[Tally]) -> Interval | None:
    """An undecided pair counts as wrong for the lower end, and as right for the upper. None without any answer."""
    if not any(tally.answered for tally in matches):
        return None
    total = sum(tally.size for tally in matches)
    fewest, most = (_true_matches(matches, hopeful) / total for hopeful in (False, True))
    return _interval(_right_matches(matches) / total, fewest, most)


def recall(matches: Sequence[Tally], misses: Sequence[Tally]) -> Interval | None:
    """The strata of misses come nearest first. None if no true pair was met, or a pool has no answer."""
    if any(pool and not any(tally.answered for tally in pool) for pool in (matches, misses)):
        return None
    if not any(tally.same for tally in (*matches, *misses)):
        return None
    least = _share_found(_true_matches(matches, hopeful=False), _true_misses(_deciding(misses, True)))
    most = _share_found(_true_matches(matches, hopeful=True), _true_misses(_deciding(misses, False)))
    if not any(tally.same for tally in misses):  # nothing speaks against a recall of 1
        most = np.ones(1)
    found = np.full(_DRAWS, _right_matches(matches))
    return _interval(float(np.median(_share_found(found, _true_misses(misses)))), least, most)


def _deciding(tallies: Sequence[Tally], same: bool) -> list[Tally]:
    return [tally.deciding(same) for tally in tallies]


def _share_found(found: np.ndarray, missed: np.ndarray) -> np.ndarray:
    return found / np.maximum(found + missed, 1)


def _interval(estimate: float, lower: np.ndarray, upper: np.ndarray) -> Interval:
    low, high = min(np.quantile(lower, LOW), estimate), max(np.quantile(upper, HIGH), estimate)
    return Interval(estimate=round(estimate, 4), low=round(low, 4), high=round(high, 4))


def _right_matches(matches: Sequence[Tally]) -> float:
    """The usual stratified estimate. A stratum without answers is taken to be like the others."""
    answered = [tally for tally in matches if tally.answered]
    right = sum(tally.size * tally.same / tally.answered for tally in answered)
    return right * sum(tally.size for tally in matches) / max(sum(tally.size for tally in answered), 1)


def _true_matches(matches: Sequence[Tally], hopeful: bool) -> np.ndarray:
    """Draws from the posterior for the upper end of an interval, or for the lower."""
    random, total = np.random.default_rng(0), sum(tally.size for tally in matches)
    matches, right = _deciding(matches, hopeful), _JEFFREYS + (_CAUTION if hopeful else -_CAUTION)
    rates = [
        random.beta(t.same + right * t.size / total, t.different + (1 - right) * t.size / total, _DRAWS)
        for t in matches
    ]
    return _true_pairs(matches, rates, random)


def _true_misses(misses: Sequence[Tally]) -> np.ndarray:
    """The strata's log-odds are a Markov chain on a grid, so they are filtered backwards and then drawn forwards."""
    random = np.random.default_rng(1)
    sizes = np.array([tally.size for tally in misses])
    steps = [_step(fall) for fall in _FALL * np.diff(np.log(sizes.cumsum() - sizes / 2))]
    # How well each of a stratum's log-odds explains its own answers and those of all the farther strata.
    fits = [softmax(t.same * log_expit(_LOG_ODDS) + t.different * log_expit(-_LOG_ODDS)) for t in misses]
    for number in reversed(range(len(steps))):
        fits[number] *= steps[number] @ fits[number + 1]
        fits[number] /= fits[number].sum()

    jeffreys = np.exp(_JEFFREYS * (log_expit(_LOG_ODDS) + log_expit(-_LOG_ODDS)))
    places, rates = np.zeros(_DRAWS, int), []
    for step, fit in zip([jeffreys[None, :], *steps], fits, strict=False):
        places = _drawn(step * fit, places, random)
        rates.append(expit(_LOG_ODDS[places]))
    return _true_pairs(misses, rates, random)


@lru_cache(maxsize=16)
def _step(fall: float) -> np.ndarray:
    """A row for each of a stratum's log-odds: the chance of each for the next. Heavy tails let many answers win."""
    surprise = (_LOG_ODDS[None, :] - (_LOG_ODDS[:, None] - fall)) / _SPREAD_OF_THE_FALL
    slope = softmax(log_expit(2 * surprise) + log_expit(-2 * surprise), axis=1)
    cliff = softmax(log_expit(-2 * surprise), axis=1)
    return (1 - _CHANCE_OF_A_CLIFF) * slope + _CHANCE_OF_A_CLIFF * cliff


def _drawn(weights: np.ndarray, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each of these rows, a column drawn in proportion to its weight."""
    totals = weights.cumsum(axis=1)
    # Adding its number to each row's cumulative shares makes one sorted array of them all.
    shares = totals / totals[:, -1:] + np.arange(len(weights))[:, None]
    return shares.ravel().searchsorted(rows + random.random(len(rows))) - rows * weights.shape[1]


def _true_pairs(tallies: Sequence[Tally], rates: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    true = np.zeros(_DRAWS, np.int64)
    for tally, rate in zip(tallies, rates, strict=True):
        true += tally.same + random.binomial(tally.size - tally.answered, rate)
    return true
