"""The published records and scorer, in the form that this release compares and scores in."""

from typing import TYPE_CHECKING

from em_pipeline.engine.run import RELEASE
from em_pipeline.engine.stage import FRAME
from em_pipeline.engine.stages import matching
from em_pipeline.engine.stages.inputs import labels
from em_pipeline.records.inference import infer_schema
from em_pipeline.records.serialized import Serialized, serialize
from em_pipeline.scoring.scorer import fit_scorer

if TYPE_CHECKING:
    from em_pipeline.engine.published import Published


def fitted(published: "Published") -> tuple[Serialized, matching.Scored]:
    """Another release's cannot be read, so until the next run they are made again in memory. The scores stay."""
    if published.manifest.release == RELEASE:
        return published[matching.serialized_records], published[matching.pair_scores]
    records, settings = published.log.records, published.project.settings
    serialized = serialize(records, infer_schema(records, settings), settings)
    searched = published[matching.embeddings], published[matching.candidate_pairs]
    scorer, _ = fit_scorer(serialized, *searched, published[labels], settings)
    scores = FRAME.load(published.cache.path(published.manifest.stages[matching.pair_scores.name]), published.project)
    return serialized, matching.Scored(scorer, scores)
