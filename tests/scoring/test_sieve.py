from em_pipeline.scoring import sieve
from em_pipeline.scoring.scorer import score_pairs
from tests.library import f1, mistyped, people, records_of, resolve


def test_the_sieve_drops_most_unlikely_pairs_and_no_match_and_holds_for_later_pairs(monkeypatch):
    everyone = people(2000)
    records = records_of(a=[*everyone, *(mistyped(person, n) for n, person in enumerate(everyone[:700]))])
    whole = resolve(records)
    monkeypatch.setattr(sieve, "_WORTH_FITTING", 0)
    monkeypatch.setattr(sieve, "_PAIRS_OF_THE_SAMPLE", 600)
    sieved = resolve(records)
    assert not whole.scorer.sieve.coefficients
    assert len(sieved.scores) < len(whole.scores) / 2
    assert f1(sieved.matches, whole.matches) > 0.995
    again = score_pairs(sieved.scorer, sieved.serialized, sieved.embeddings, sieved.candidates, sieved.labels)
    both = again.merge(sieved.scores, "left", ["left", "right"])
    assert len(again) < len(sieved.scores)
    assert (both["score_x"] - both["score_y"]).abs().max(skipna=False) < 0.1
