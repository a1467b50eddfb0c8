"""The published results as the resolver's state, and a run's change to them as its proposal."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, from_keys
from em_pipeline.encoding.encoder import load_encoder
from em_pipeline.engine.fit import delta
from em_pipeline.engine.formats import Format, stored
from em_pipeline.engine.promised_ids import assign_in
from em_pipeline.engine.published import Published
from em_pipeline.engine.run import Run
from em_pipeline.engine.stages import inputs
from em_pipeline.engine.stages.graph_model import proposed_pairs
from em_pipeline.records.serialized import serialize_in
from em_pipeline.resolving.golden_table import Golden
from em_pipeline.resolving.grouping import Entities, Relation
from em_pipeline.resolving.methods import method_of
from em_pipeline.resolving.numbered import Arrivals, NumberedRecords
from em_pipeline.resolving.proposal import Proposal, pairs_of_keys
from em_pipeline.resolving.rescoring import Scores
from em_pipeline.resolving.searching import Candidates, Embeddings
from em_pipeline.thresholds.tuning import Threshold

FORMATS = {
    "serialized_records": stored(NumberedRecords),
    "fine_tuned_model": Format(lambda encoder, folder: encoder.save(folder), lambda folder, _: load_encoder(folder)),
    "embeddings": stored(Embeddings),
    "candidate_pairs": stored(Candidates),
    "pair_scores": stored(Scores),
    "tuned_threshold": stored(Threshold),
    "match_relation": stored(Relation),
    "entities": stored(Entities),
    "golden_records": stored(Golden),
}


def _result_of(stage: str) -> Any:
    return property(lambda state: state.published.load(stage, FORMATS[stage]))


class PublishedState:
    records = _result_of("serialized_records")
    encoder = _result_of("fine_tuned_model")
    embeddings = _result_of("embeddings")
    candidates = _result_of("candidate_pairs")
    scores = _result_of("pair_scores")
    threshold = _result_of("tuned_threshold")
    relation = _result_of("match_relation")
    entities = _result_of("entities")
    golden = _result_of("golden_records")

    def __init__(self, published: Published) -> None:
        self.published = published

    @cached_property
    def labels(self) -> pd.DataFrame:
        is_cached = self.published.has(inputs.labels)
        return by_number(self.published[inputs.labels] if is_cached else inputs.NO_LABELS, self.records)


def by_number(labels: pd.DataFrame, records: NumberedRecords) -> pd.DataFrame:
    """The result of the stage `labels`, as pairs of record numbers."""
    keys, live = pairs_of_keys(records, _keys(labels, "left_"), _keys(labels, "right_"))
    return from_keys(keys).assign(**{name: labels[name].to_numpy(bool)[live] for name in ("same", "chosen")})


def proposal(run: Run) -> Proposal:
    """Call through `run.once`, from a stage that builds on its published result."""
    assert run.before
    before, change = PublishedState(run.before), run.once(delta)
    arrivals = Arrivals.of(change.arrived, serialize_in(before.records.layout, change.arrived))
    return Proposal(
        before,
        method_of(run.project.settings),
        arrivals,
        leaving=before.records.numbers_of(change.gone),
        labels_among=lambda records: by_number(run[inputs.labels], records),
        proposed_among=partial(_neighbours_in_the_graph, run),
        assign=partial(assign_in, run),
    )


def _neighbours_in_the_graph(run: Run, records: NumberedRecords) -> Positions:
    if not len(run.once(delta).arrived) or (listed := proposed_pairs(run)) is None:
        return np.empty(0, np.int64)
    return pairs_of_keys(records, _keys(listed, ""), _keys(listed, "other_"))[0]


def _keys(pairs: pd.DataFrame, side: str) -> pd.DataFrame:
    return pd.DataFrame({"source": pairs[f"{side}source"], "id": pairs[f"{side}id"]}, dtype="str")
