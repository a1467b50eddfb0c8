"""Where the marks of the report's charts go. templates/charts.html draws them as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

WIDTH, HEIGHT = 460, 170  # of the plotted area
_BINS = 40
_SIZES = [1, 2, 3, 4, 5, 6, 11, 21, 51, 101]  # where each bar of entity sizes starts


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    strong: bool
    title: str
    caption: str = ""


class Tick(NamedTuple):
    at: float
    text: str


@dataclass(frozen=True)
class Chart:
    across: list[Tick]
    up: list[Tick]
    bars: list[Bar]
    threshold: Tick | None = None


def score_chart(scores: np.ndarray, threshold: float) -> Chart:
    lowest = _lowest(min(threshold, float(scores.min(initial=1))))
    # Each side of the threshold has its own bars, so that none holds both matches and others.
    below = max(1, min(_BINS - 1, round(_BINS * (threshold - lowest) / (1 - lowest))))
    edges = np.append(np.linspace(lowest, threshold, below + 1)[:-1], np.linspace(threshold, 1, _BINS - below + 1))
    counts = np.histogram(scores, edges)[0]
    heights, up = _logarithmic(counts)
    places = _across(edges, lowest)
    titles = [
        f"{start:.3f} to {end:.3f}: {count:,}" for (start, end), count in zip(pairwise(edges), counts, strict=True)
    ]
    bars = [Bar(places[n], max(places[n + 1] - places[n], 3), heights[n], n >= below, titles[n]) for n in range(_BINS)]
    return Chart(_score_ticks(lowest), up, bars, threshold=_threshold_tick(threshold, lowest))


def size_chart(sizes: np.ndarray) -> Chart:
    counts = np.bincount(np.digitize(sizes, _SIZES) - 1, minlength=5)
    ranges = pairwise(_SIZES)
    names = [*(str(a) if b == a + 1 else f"{a}\N{EN DASH}{b - 1}" for a, b in ranges), f"{_SIZES[-1]}+"]
    heights, up = _logarithmic(counts)
    slot = WIDTH / len(counts)
    bars = [
        Bar((n + 0.15) * slot, 0.7 * slot, heights[n], n > 0, f"{names[n]}: {count:,}", f"{count:,}")
        for n, count in enumerate(counts)
    ]
    return Chart([Tick((n + 0.5) * slot, names[n]) for n in range(len(counts))], up, bars)


def _lowest(score: float) -> float:
    """Where the axis of scores starts: cosines never come near zero."""
    return 0.5 if score >= 0.5 else 0.0


def _across(scores: np.ndarray | Sequence[float], lowest: float) -> np.ndarray:
    return WIDTH * (np.asarray(scores) - lowest) / (1 - lowest)


def _score_ticks(lowest: float) -> list[Tick]:
    scores = np.linspace(lowest, 1, 6)
    return [Tick(x, f"{score:.1f}") for x, score in zip(_across(scores, lowest), scores, strict=True)]


def _threshold_tick(threshold: float, lowest: float) -> Tick:
    return Tick(_across([threshold], lowest)[0], f"threshold {threshold:.2f}")


def _logarithmic(counts: np.ndarray) -> tuple[np.ndarray, list[Tick]]:
    """The few doubtful pairs must show beside the many certain ones. The axis starts under 1, so that 1 shows too."""
    powers = max(1, int(np.ceil(np.log10(max(counts.max(initial=1), 1)))))
    scale = HEIGHT / (powers + 0.3)
    names = [f"{10 ** (power % 3)}{['', 'k', 'M', 'G'][power // 3]}" for power in range(powers + 1)]
    heights = np.where(counts > 0, scale * (np.log10(np.maximum(counts, 1)) + 0.3), 0)
    return heights, [Tick(scale * (power + 0.3), name) for power, name in enumerate(names)]
