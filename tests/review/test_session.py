from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline import PipelineError, Project
from em_pipeline.core.pairs import keys_of
from em_pipeline.entities.linking import link
from em_pipeline.review import learner, regrouping
from em_pipeline.review.learner import WINDOW, Learner
from em_pipeline.review.session import Session
from tests.projects import read
from tests.review.support import entities, pair_of, true_pairs


@pytest.fixture(scope="module")
def findings(awkward_run):
    return Project(awkward_run).findings()


def answer_all(session, label_for, count):
    states = [session.question()]
    while len(states) <= count and (question := states[-1]["question"]):
        states.append(session.answer(question["left"], question["right"], label_for(pair_of(question))))
    return states


def test_true_answers_stop_helping_and_contrary_ones_do_not(awkward):
    truth, session = true_pairs(awkward), Session(Project(awkward))
    states = answer_all(session, lambda pair: "same" if pair in truth else "different", 80)
    assert len({pair_of(state["question"]) for state in states}) == 81
    assert [state["effect"] is None for state in states] == [n < WINDOW for n in range(81)]
    assert states[-1]["settled"]
    assert not answer_all(session, lambda pair: "different" if pair in truth else "same", 5)[-1]["settled"]


def test_a_new_sitting_goes_on_where_the_last_one_stopped(awkward):
    *earlier, last = answer_all(Session(Project(awkward)), lambda pair: "unsure", 5)
    resumed = Session(Project(awkward)).question()
    assert pair_of(resumed["question"]) == pair_of(last["question"]) not in [pair_of(s["question"]) for s in earlier]
    assert (resumed["unsure"], resumed["waiting"], resumed["can_undo"]) == (5, 0, False)


def test_an_empty_pool_is_filled_again_until_nothing_is_left(awkward, monkeypatch):
    monkeypatch.setattr(learner, "_NEAREST", 2)
    monkeypatch.setattr(learner, "_SAMPLED", 0)
    loaded = Project(awkward).findings()
    few = replace(loaded, scores=loaded.scores[loaded.scores["score"] < 1].head(5))
    monkeypatch.setattr(Project, "findings", lambda project: few)
    states = answer_all(Session(Project(awkward)), lambda pair: "same", 10)
    assert [state["question"] is None for state in states] == [False] * 5 + [True]


def test_the_learner_finds_a_rule_that_the_scores_know_nothing_of(findings):
    """Here a pair is a match exactly when its postcodes are equal, and every stored score is even."""
    undecided = replace(findings, scores=findings.scores.assign(score=findings.threshold.value))
    number = [attribute.name for attribute in findings.attributes].index("zip")
    codes = findings.serialized.values(number).to_numpy(zero_copy_only=False)
    pairs = findings.scores.assign(same=lambda pairs: codes[pairs["left"]] == codes[pairs["right"]])
    taught = pairs.groupby("same").sample(15, random_state=0)
    model = Learner(undecided, taught, taught)
    model.learn(taught)
    right = ((model.scores["score"] > 0.5) == pairs["same"]).drop(taught.index)
    assert right.groupby(pairs["same"]).mean().min() > 0.8
    model.learn(taught[:0])
    assert model.scores["score"].to_numpy() == pytest.approx(0.5)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000))
def test_splits_and_joins_hold_whatever_the_next_scores_are(findings, seed):
    random, records = np.random.default_rng(seed), [*range(6), *range(500, 506)]
    pairs = pd.DataFrame([(a, b) for a in records for b in records if a < b], columns=["left", "right"])
    labels = findings.labels

    def clustered():
        scores = pairs.assign(score=random.random(len(pairs)) ** random.choice([0.1, 1, 10]), found=True)
        return link(findings.serialized, scores, 0.5, labels, findings.settings).groups

    groups = clustered()
    for _ in range(6):
        one, other = random.choice(records, 2, replace=False)
        members = np.intersect1d(np.flatnonzero(np.isin(groups, groups[[one, other]])), records)
        if joining := groups[one] != groups[other]:
            news = regrouping.join(findings, groups, labels, one, other)
        else:
            leaving = random.permutation(members)[: len(members) // 2]
            news = regrouping.split(groups, leaving)
        labels = pd.concat([labels, news.assign(same=joining, chosen=True)])
        labels = labels[~pd.Index(keys_of(labels)).duplicated(keep="last")]
        groups = clustered()
        if joining:
            assert len(set(groups[members])) == 1
        else:
            assert not set(groups[leaving]) & set(groups[np.setdiff1d(members, leaving)])


def test_a_split_too_large_to_record_is_refused():
    with pytest.raises(PipelineError, match="would take 22,500 answers, and one step may give 10,000"):
        regrouping.split(np.zeros(300, int), np.arange(150))


def test_undo_takes_back_a_whole_join(awkward):
    session = Session(Project(awkward))
    first, second = [min(members) for members in entities(awkward) if len(members) == 2][:2]
    session.join(first, second)
    assert session.entity(first)["size"] == 4
    assert session.undo()["undone"] == "join"
    assert (session.entity(first)["size"], Project(awkward).answers.read()) == (2, [])


def test_search_finds_words_in_any_column_and_order_and_ids(awkward_run):
    session, rows = Session(Project(awkward_run)), read(awkward_run / "output/records/shop.csv")
    row = rows[(rows["town"] != "") & (rows["customer"] != "")].iloc[5]

    def found(query):
        return [entity["entity_id"] for entity in session.search(query)["entities"]]

    assert int(row["entity_id"]) in found(f"{row['town'].upper()}  {row['customer'].lower()}")
    for name in (f"shop:{row['customer_id']}", row["customer_id"], row["entity_id"]):
        assert found(name)[0] == int(row["entity_id"])
    assert found(".*") == found("nobody at all") == []
    assert session.search("")["found"] == len(entities(awkward_run))
