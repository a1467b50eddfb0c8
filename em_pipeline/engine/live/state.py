"""The resolver's state in memory: the published files, and what each proposal since has added to them."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Self, TypeVar

import pandas as pd

from em_pipeline.encoding.encoder import Encoder
from em_pipeline.engine.state import PublishedState
from em_pipeline.resolving.golden_table import Golden
from em_pipeline.resolving.grouping import Entities, Relation
from em_pipeline.resolving.numbered import NumberedRecords
from em_pipeline.resolving.proposal import Proposal
from em_pipeline.resolving.rescoring import Scores
from em_pipeline.resolving.searching import Candidates, Embeddings
from em_pipeline.store.keyed_table import KeyedTable
from em_pipeline.thresholds.tuning import Threshold

Part = TypeVar("Part")


@dataclass(frozen=True)
class LiveState:
    records: NumberedRecords
    labels: pd.DataFrame
    encoder: Encoder
    embeddings: Embeddings
    candidates: Candidates
    scores: Scores
    threshold: Threshold
    relation: Relation
    entities: Entities
    golden: Golden  # as published: a golden record is merged when it is asked for

    @classmethod
    def of(cls, published: PublishedState) -> Self:
        """Opens every file now. It can then still be read once a later run has removed it."""
        return cls(*(getattr(published, field.name) for field in fields(cls)))

    def after(self, proposal: Proposal) -> Self:
        return replace(
            self,
            records=_compacted(proposal.records),
            labels=proposal.labels,
            embeddings=_compacted(proposal.embeddings),
            candidates=_compacted(proposal.candidates),
            scores=_compacted(proposal.scores),
            relation=_compacted(proposal.relation),
            entities=_compacted(proposal.entities),
        )


def _compacted(part: Part) -> Part:
    """With each keyed table in it compacted. What holds none stays the same object, and keeps what it has cached."""
    if isinstance(part, KeyedTable):
        return part.compacted()
    if not is_dataclass(part) or isinstance(part, type):
        return part
    old = {field.name: getattr(part, field.name) for field in fields(part)}
    changed = {name: new for name, value in old.items() if (new := _compacted(value)) is not value}
    return replace(part, **changed) if changed else part
