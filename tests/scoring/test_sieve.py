import pandas as pd

from em_pipeline.scoring import sieve
from em_pipeline.scoring.scorer import score_pairs
from tests.library import f1, mistyped, people, records_of, resolve


def test_the_sieve_drops_most_unlikely_pairs_and_no_match_and_holds_for_later_pairs(monkeypatch):
    everyone = people(2000)
    records = records_of(a=[*everyone, *(mistyped(person, n) for n, person in enumerate(everyone[:700]))])
    whole = resolve(records)
    monkeypatch.setattr(sieve, "_WORTH_FITTING", 0)
    sieved = resolve(records)
    assert not whole.scorer.sieve.coefficients
    assert len(sieved.scores) < len(whole.scores) / 2
    assert f1(sieved.matches, whole.matches) > 0.995
    again = score_pairs(sieved.scorer, sieved.serialized, sieved.embeddings, sieved.candidates, sieved.labels)
    pd.testing.assert_frame_equal(again, sieved.scores, atol=1e-4)
