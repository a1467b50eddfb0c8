"""The ways of matching that `matching.method` can name. Nothing else looks at that setting to decide what to do."""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import pandas as pd

from em_pipeline.candidates.search import Search
from em_pipeline.candidates.vector_search import vectors_within
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Vectors
from em_pipeline.encoding.encoder import Encoder, fit_encoder, fit_papers_encoder
from em_pipeline.entities.linking import Link, link
from em_pipeline.records.schema import Schema
from em_pipeline.records.serialized import Serialized, serialize
from em_pipeline.records.table import Records
from em_pipeline.scoring.scorer import Scorer, fit_cosine, fit_scorer
from em_pipeline.thresholds.em_join import FLOOR
from em_pipeline.thresholds.tuning import Threshold, tune_cosine, tune_threshold

Pairs: TypeAlias = pd.DataFrame
ANY_NUMBER = sys.maxsize


class Method(NamedTuple):
    serialize: Callable[[Records, Schema], Serialized]
    fit_encoder: Callable[[Serialized, Pairs], Encoder]
    search: Search
    fit_scorer: Callable[[Serialized, Vectors, Pairs, Pairs], tuple[Scorer, Pairs]]
    tune_threshold: Callable[..., Threshold]  # given scores, labels and `for_goals`
    link: Link


def _default(settings: MatchingSettings) -> Method:
    return Method(
        partial(serialize, settings=settings),
        partial(fit_encoder, settings=settings),
        Search(most_vectors=ANY_NUMBER) if settings.encoder else Search(),
        partial(fit_scorer, settings=settings),
        partial(tune_threshold, settings=settings),
        partial(link, settings=settings),
    )


def _em_join(settings: MatchingSettings) -> Method:
    floor = min(FLOOR, settings.threshold or FLOOR)
    return Method(
        partial(serialize, settings=settings, as_given=True),
        partial(fit_papers_encoder, settings=settings),
        Search(is_lexical=False, by_vectors=partial(vectors_within, floor), most_vectors=ANY_NUMBER),
        fit_cosine,
        partial(tune_cosine, settings=settings),
        partial(link, settings=settings, transitive=True),
    )


def method_of(settings: MatchingSettings) -> Method:
    return {"default": _default, "em-join": _em_join}[settings.method](settings)
