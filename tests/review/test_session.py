import shutil
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline import PipelineError, Project
from em_pipeline.review import learner, regrouping
from em_pipeline.review.contradictions import contradiction
from em_pipeline.review.learner import WINDOW, Learner
from em_pipeline.review.standing import newest
from tests.projects import read
from tests.review.support import entities, pair_of, session_of, true_pairs


@pytest.fixture(scope="module")
def findings(awkward_run):
    return Project(awkward_run).findings()


def answer_all(session, label_for, count):
    states = [session.question()]
    while len(states) <= count and (question := states[-1]["question"]):
        states.append(session.answer(question["left"], question["right"], label_for(pair_of(question))))
    return states


def test_true_answers_stop_helping_and_contrary_ones_do_not(awkward):
    truth, session = true_pairs(awkward), session_of(awkward)
    states = answer_all(session, lambda pair: "same" if pair in truth else "different", 80)
    assert len({pair_of(state["question"]) for state in states}) == 81
    assert [state["note"].startswith("After") for state in states] == [n < WINDOW for n in range(81)]
    assert states[-1]["is_enough"]
    assert not answer_all(session, lambda pair: "different" if pair in truth else "same", 5)[-1]["is_enough"]


def test_a_new_sitting_goes_on_where_the_last_one_stopped(awkward):
    *earlier, last = answer_all(session_of(awkward), lambda pair: "unsure", 5)
    resumed = session_of(awkward).question()
    assert pair_of(resumed["question"]) == pair_of(last["question"]) not in [pair_of(s["question"]) for s in earlier]
    assert (resumed["unsure"], resumed["waiting"]) == (5, 0)


def test_answers_still_wait_for_a_run_when_the_cache_is_rebuilt(awkward):
    answer_all(session_of(awkward), lambda pair: "same", 2)
    shutil.rmtree(awkward / ".cache")
    assert session_of(awkward).progress()["waiting"] == 2


def test_an_empty_pool_is_filled_again_until_nothing_is_left(awkward, monkeypatch):
    monkeypatch.setattr(learner, "_NEAREST", 2)
    monkeypatch.setattr(learner, "_SAMPLED", 0)
    loaded = Project(awkward).findings()
    few = replace(loaded, scores=loaded.scores[loaded.scores["score"] < 1].head(5))
    monkeypatch.setattr(Project, "findings", lambda project: few)
    states = answer_all(session_of(awkward), lambda pair: "same", 10)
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

    def clustered(*news):
        scores = pairs.assign(score=random.random(len(pairs)) ** random.choice([0.1, 1, 10]), found=True)
        return findings.link(findings.serialized, scores, 0.5, newest(labels, *news)).groups

    groups = clustered()
    for _ in range(6):
        one, other = random.choice(records, 2, replace=False)
        members = np.intersect1d(np.flatnonzero(np.isin(groups, groups[[one, other]])), records)
        if joining := groups[one] != groups[other]:
            news = regrouping.join(findings, groups, labels, one, other)
        else:
            leaving = random.permutation(members)[: len(members) // 2]
            news = regrouping.split(findings, groups, leaving, clustered)
        labels = newest(labels, news.assign(chosen=True))
        groups = clustered()
        if joining:
            assert len(set(groups[members])) == 1
        else:
            assert not set(groups[leaving]) & set(groups[np.setdiff1d(members, leaving)])


def test_a_split_too_large_to_record_is_refused(findings):
    with pytest.raises(PipelineError, match="would take 22,500 answers, and one step may give 10,000"):
        regrouping.split(findings, np.zeros(300, int), np.arange(150), None)


def test_undo_takes_back_a_whole_join(awkward):
    session = session_of(awkward)
    first, second = [min(members) for members in entities(awkward) if len(members) == 2][:2]
    step = session.join(first, second)["step"]
    assert session.entity(first)["size"] == 4
    session.take_back(step)
    assert (session.entity(first)["size"], Project(awkward).answers.read()) == (2, [])
    session.restore(step)
    assert session.entity(first)["size"] == 4


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sets(st.integers(0, 5), min_size=2, max_size=2), st.booleans()), max_size=12))
def test_a_contradiction_is_found_exactly_when_a_chain_of_same_joins_a_different_pair(answers):
    labels = pd.DataFrame({"left": 0, "right": 0, "same": False}, index=[])
    for pair, same in answers:
        after = newest(labels, pd.DataFrame([(*sorted(pair), same)], columns=labels.columns))
        graph = nx.empty_graph(6)
        graph.add_edges_from(after.loc[after["same"], ["left", "right"]].to_numpy())
        is_broken = any(nx.has_path(graph, left, right) for left, right, same in after.to_numpy() if not same)
        claims = contradiction(6, labels, after)
        assert bool(claims) == is_broken
        if claims:
            cycle = pd.concat([claim.head(1) for claim in claims])
            assert len(nx.find_cycle(nx.from_pandas_edgelist(cycle, "left", "right"))) == len(claims)
        else:
            labels = after


def test_taking_an_answer_back_never_leaves_a_contradiction(awkward):
    session, (a, b, c) = session_of(awkward), (min(members) for members in entities(awkward)[:3])
    session.answer(a, b, "same")
    changed = session.answer(a, b, "different", [(a, b, "different")])["step"]
    session.answer(b, c, "same")
    session.answer(a, c, "different")
    with pytest.raises(PipelineError, match="later ones contradict"):
        session.take_back(changed)
    assert [step["state"] for step in session.steps()["steps"]] == ["waiting"] * 3 + ["replaced"]


def test_search_finds_words_in_any_column_and_order_and_ids(awkward_run):
    session, rows = session_of(awkward_run), read(awkward_run / "output/records/shop.csv")
    row = rows[(rows["town"] != "") & (rows["customer"] != "")].iloc[5]

    def found(query):
        return [entity["entity_id"] for entity in session.search(query)["entities"]]

    assert int(row["entity_id"]) in found(f"{row['town'].upper()}  {row['customer'].lower()}")
    for name in (f"shop:{row['customer_id']}", row["customer_id"], row["entity_id"]):
        assert found(name)[0] == int(row["entity_id"])
    assert found(".*") == found("nobody at all") == []
    assert session.search("")["found"] == len(entities(awkward_run))
