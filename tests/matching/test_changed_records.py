"""Working only on the records that changed gives what working on all of them would."""

import numpy as np
import pytest

from em_pipeline.candidates.search import find_candidates
from em_pipeline.encoding.encoder import embed
from em_pipeline.entities.linking import link
from em_pipeline.records.serialized import serialize
from em_pipeline.records.table import Earlier
from em_pipeline.scoring.rescoring import score_pairs
from em_pipeline.scoring.scorer import Scorer
from tests.library import labels_of, mistyped, people, records_of, resolve


@pytest.mark.parametrize("labelled", [False, True])
def test_added_changed_and_deleted_records(labelled, tmp_path):
    everyone = people(400)
    rows = {f"p{n}": person for n, person in enumerate(everyone)}
    rows |= {f"q{n}": mistyped(everyone[n], n) for n in range(100)} | {"r0": everyone[0]}
    pairs = [(f"p{n}", f"q{n + shift}", not shift) for n in range(50, 70) for shift in (0, 1)] * labelled
    first = resolve(records_of(a=[{"id": key, **row} for key, row in rows.items()]), pairs)
    first.scorer.save(tmp_path)

    del rows["p0"], rows["q1"]  # the first leaves its exact copy to stand for itself
    rows |= {"q2": mistyped(everyone[200], 0), "n1": mistyped(everyone[201], 1), "n2": everyone[3]}
    records = records_of(a=[{"id": key, **row} for key, row in rows.items()])
    positions, labels, settings = records.unchanged_since(first.records), labels_of(records, pairs), first.settings
    serialized = serialize(records, first.serialized.schema, settings, Earlier(first.serialized, positions))
    assert serialized.frame.equals(serialize(records, first.serialized.schema, settings).frame)
    embeddings = embed(first.encoder, serialized, Earlier(first.embeddings, positions))
    np.testing.assert_array_equal(embeddings, embed(first.encoder, serialized))
    candidates = find_candidates(serialized, embeddings, labels, settings, Earlier(first.candidates, positions))
    earlier = Earlier(first.scores, positions)
    scores = score_pairs(Scorer.load(tmp_path), serialized, embeddings, candidates, labels, earlier)

    groups = dict(zip(records.keys["id"], link(serialized, scores, 0.5, labels, settings).groups, strict=True))
    for one, other in [("r0", "q0"), ("q2", "p200"), ("n1", "p201"), ("n2", "p3"), ("n2", "q3")]:
        assert groups[one] == groups[other]
    assert groups["q2"] != groups["p2"]
    assert len(set(groups.values())) == 400
