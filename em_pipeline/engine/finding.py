"""One generation's results, loaded for looking records up in."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from em_pipeline.engine.lookup import Finder
from em_pipeline.engine.published import Published
from em_pipeline.engine.stages import matching
from em_pipeline.engine.stages.resolution import entities
from em_pipeline.reading.tables import text_table


class EntityFinder:
    def __init__(self, published: Published) -> None:
        self.generation = published.manifest.generation
        serialized, embeddings = published[matching.serialized_records], published[matching.embeddings]
        candidates, settings = published[matching.candidate_pairs], published.project.settings
        scorer, scores = published[matching.pair_scores]
        encoder = published[matching.fine_tuned_model]
        self._finder = Finder(serialized, encoder, embeddings, candidates, scorer, scores, settings)
        self._threshold = published[matching.tuned_threshold].value
        self._entity_ids = published[entities].entity_ids
        self._keys = published.log.records.keys
        self._id_columns = {snapshot.id_column for snapshot in published.manifest.log.snapshots.values()}

    def entities(self, record: Mapping[str, object]) -> pd.DataFrame:
        given = {column: value for column, value in record.items() if column not in self._id_columns}
        if not all(isinstance(value, str) for value in given.values()):
            given = text_table(pd.DataFrame([given]), "the record").iloc[0].to_dict()
        records, scores = self._finder.scores({column: str(value) for column, value in given.items()})
        matched = np.flatnonzero(scores >= self._threshold)
        matched = matched[np.argsort(-scores[matched], kind="stable")]
        best = matched[np.sort(np.unique(self._entity_ids[records[matched]], return_index=True)[1])]
        keys = {name: column.array.take(records[best]) for name, column in self._keys.items()}
        return pd.DataFrame({"entity_id": self._entity_ids[records[best]], "score": scores[best], **keys})
