import re
import string
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline import Project
from em_pipeline.candidates.search import similarities
from em_pipeline.core.pairs import keys_of
from em_pipeline.engine.findings import findings_of
from em_pipeline.engine.stages.matching import candidate_pairs, serialized_records
from em_pipeline.entities.linking import link
from em_pipeline.explaining.columns import ColumnEvidence
from em_pipeline.explaining.differences import marked
from em_pipeline.explaining.explanation import Explainer
from em_pipeline.explaining.terms import score_terms
from em_pipeline.scoring.scorer import score_pairs
from em_pipeline.store.answers import Answer
from tests.projects import configure, invoke, read
from tests.review.support import ODD_COLUMN, PAIR, session_of

A, B, X, Y = 3, 4, 500, 501  # two records of crm and two of shop


@pytest.fixture(scope="module")
def published(awkward_run):
    return Project(awkward_run).published()


def explain(published, left, right, scores=None, labels=(), **matching):
    """With `scores`, as if the run had had only those, and `labels`."""
    findings = findings_of(published)
    if scores:
        scores = pd.DataFrame(scores, columns=["left", "right", "score"]).assign(found=True)
        labels = pd.DataFrame(labels, columns=["left", "right", "same"], dtype=int).astype({"same": bool})
        chosen = findings.settings.model_copy(update=matching)
        found = link(findings.serialized, scores, findings.threshold.value, labels, chosen)
        changes = {"scores": scores, "labels": labels.assign(chosen=False), "settings": chosen}
        findings = replace(findings, matches=found.matches, groups=found.groups, entity_ids=found.groups, **changes)
    return Explainer(findings).explain(findings.key(left), findings.key(right), [])


def test_a_match_is_explained_column_by_column(awkward_run):
    matches = read(awkward_run / "output/matches.csv")
    crm, shop = read(awkward_run / "crm.csv"), read(awkward_run / "shop.csv")
    both = matches.merge(crm, left_on="left_id", right_on="id").merge(shop, left_on="right_id", right_on="customer_id")
    moved = both.query(
        "email == e_mail and email != '' and zip.str[-3:] != postcode.str[-3:] and postcode.str.isdigit()"
    ).iloc[0]
    names = f"crm:{moved['left_id']}", f"shop:{moved['right_id']}"
    explanation = Project(awkward_run).explain(*names)
    assert (explanation.together, explanation.matched) == (True, True)
    assert explanation.score == pytest.approx(float(moved["score"]), abs=1e-5)
    columns = {column.name: column for column in explanation.columns}
    assert columns["email"].verdict == "equal, which speaks strongly for a match"
    assert (columns["zip"].left, columns["zip"].right) == (moved["zip"], moved["postcode"])
    assert "against a match" in columns["zip"].verdict
    assert columns[ODD_COLUMN].verdict == "ignored"
    assert invoke("explain", *names, "--project", awkward_run).output == f"{explanation}\n"


def test_a_pair_without_a_score_is_told_which_step_left_it_out(published):
    findings, candidates = findings_of(published), published[candidate_pairs].pairs.every(published[serialized_records])
    dropped = candidates[~np.isin(keys_of(candidates), keys_of(findings.scores))].iloc[0]
    assert "screen dropped it" in explain(published, dropped["left"], dropped["right"]).reasons[0]
    stranger = min(set(range(X, len(findings.records))) - set(candidates.query(f"left == {A}")["right"]))
    assert "never a candidate pair: neither is among" in explain(published, A, stranger).reasons[0]
    assert "crm are compared only with other sources" in explain(published, A, B).reasons[0]
    blank = explain(published, 0, X)
    assert "crm:007 holds nothing" in blank.reasons[0]
    assert (blank.together, blank.score) == (False, None)


def test_copies_are_named_as_such(awkward_run):
    explanation = Project(awkward_run).explain("crm:copy:1", ("crm", read(awkward_run / "crm.csv")["id"][0]))
    assert explanation.together
    assert explanation.reasons[0].startswith("They are exact copies")


def test_records_that_meet_through_others_get_the_strongest_chain(published):
    explanation = explain(published, A, B, [(A, X, 0.99), (B, X, 0.98), (A, Y, 0.995), (B, Y, 0.7)])
    a, x, b = (str(findings_of(published).key(record)) for record in (A, X, B))
    assert (explanation.together, explanation.matched) == (True, False)
    assert f"{a} and {x}: score 0.990\n  {x} and {b}: score 0.980" in str(explanation)


@pytest.mark.parametrize(
    ("further", "expected"),
    [
        ({}, "Clustering kept them apart: their entities, of 2 and 2 records"),
        ({"labels": [(B, X, False)]}, "which are labelled different"),
        ({"duplicates": {"shop": False}}, "each entity has a record of shop"),
    ],
)
def test_a_pair_over_the_threshold_is_told_what_kept_it_apart(published, further, expected):
    explanation = explain(published, A, Y, [(A, X, 0.99), (A, Y, 0.7), (B, X, 0.01), (B, Y, 0.98)], **further)
    assert "0.700, which reaches the threshold" in explanation.reasons[0]
    assert expected in explanation.reasons[1]
    assert f"better match in {findings_of(published).key(X)} (score 0.990)" in explanation.reasons[2]


def test_labels_and_their_conflicts_are_explained(published):
    scores = [(A, X, 0.2), (A, Y, 0.9), (B, X, 0.2), (B, Y, 0.2)]
    assert "A labels file says that they are different" in str(explain(published, A, Y, scores, [(A, Y, False)]))
    conflict = explain(published, A, Y, scores, [(A, X, True), (A, Y, False), (B, X, True), (B, Y, True)])
    assert "conflicts.csv" in conflict.reasons[1]
    assert [link.because for link in conflict.chain] == ["labelled the same"] * 3


def test_an_answer_that_waits_for_a_run_is_mentioned(awkward):
    project, match = Project(awkward), read(awkward / "output/matches.csv").iloc[10]
    project.answers.add([Answer(**match[PAIR], label="different")])
    explanation = project.explain(("shop", match["right_id"]), ("crm", match["left_id"]))
    assert explanation.matched
    assert explanation.reasons[-1].endswith("they are different. The next run will obey it.")


def test_a_likeness_that_beats_chance_but_is_poor_for_a_match_casts_doubt(published):
    findings = findings_of(published)
    misses = findings.scores[findings.scores["score"] < findings.threshold.value].nlargest(10, "score")
    explainer, pairs = Explainer(findings), misses[["left", "right"]].to_numpy()
    columns = [column for pair in pairs for column in explainer.explain(*map(findings.key, pair), []).columns]
    doubted = [column for column in columns if "casts doubt" in column.verdict]
    assert any(column.name == "name" and column.weight > 0 for column in doubted)
    assert not any(column.likeness == "equal" for column in doubted)


def test_a_value_cannot_control_the_terminal(published):
    column = ColumnEvidence("name", "\x1b[2Jred\nline", "", "blank", None)
    assert r"\x1b[2Jred\nline" in str(replace(explain(published, A, X), columns=[column]))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("C1", "Write its source and its id as SOURCE:ID"),
        ("crn:1", "no source 'crn'. The sources are: crm, shop"),
        ("crm:7", "crm has no record with the id '7'"),
        ("crm:007", "crm:007 is given twice"),
    ],
)
def test_a_wrong_name_gets_a_message(awkward_run, name, message):
    result = invoke("explain", name, "crm:007", "--project", awkward_run)
    assert result.exit_code == 1
    assert message in result.output


def test_em_join_is_explained_reviewed_and_reported(awkward, tmp_path):
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from transformers import BertTokenizer

    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase + string.digits]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters]
    torch.manual_seed(0)
    table = StaticEmbedding(BertTokenizer(vocab={word: n for n, word in enumerate(words)}), embedding_dim=32)
    SentenceTransformer(modules=[table]).save(str(tmp_path / "model"), create_model_card=False)
    matching = {"method": "em-join", "encoder": str(tmp_path / "model"), "epochs": 0, "threshold": 0.97}
    configure(awkward, matching=matching | {"ignore": [ODD_COLUMN]})
    project = Project(awkward)
    project.run(accept=True)

    question = session_of(project.folder).question()["question"]
    explanation = project.explain(question["left"], question["right"])
    assert explanation.score == pytest.approx(0.97, abs=0.01)
    assert "the cosine of their vectors" in " ".join(explanation.reasons)
    assert {column.weight for column in explanation.columns} == {None}
    assert "the cosine of the two records" in (awkward / "output/report.html").read_text()

    configure(awkward, graph={"pretrain": False})
    known = read(awkward / "crm.csv").iloc[[20]]
    twin = known.assign(id="twin", name=known["name"] + "e")
    named = project.lookup(twin.drop(columns=ODD_COLUMN, errors="ignore").iloc[0].to_dict())
    assert known["id"].item() in set(named["id"])
    project.apply(known.assign(id="twin"), "crm", accept=True)
    assert project.explain("crm:twin", ("crm", known["id"].item())).together


@pytest.mark.parametrize(
    ("value", "other", "kind", "expected"),
    [
        ("Smith, JOHN", "john smith", "name", "Smith, JOHN"),
        ("Jonathan Smyth", "Mary Smith", "name", "[Jonathan] Sm[y]th"),
        ("Phillip", "Philip", "name", "Phil[l]ip"),
        ("(614) 555-2401", "6145552410", "code", "(614) 555-24[01]"),
        ("1963-06-22", "6/21/1963", "date", "1963-06-[22]"),
    ],
)
def test_only_what_differs_is_marked(value, other, kind, expected):
    assert "".join(f"[{text}]" if differs else text for text, differs in marked(value, other, kind)) == expected


@settings(derandomize=True)
@given(st.text(), st.text(), st.sampled_from(["name", "code", "date", None]))
def test_marking_never_changes_a_value(value, other, kind):
    assert "".join(piece.text for piece in marked(value, other, kind)) == value
    assert not any(piece.differs for piece in marked(value, value, kind))


def test_the_terms_add_up_to_the_score_and_blame_the_fields_that_differ(published):
    findings = findings_of(published)
    explainer, scores, threshold = Explainer(findings), findings.scores, findings.threshold.value
    sample = [
        scores[scores["score"] < threshold].nlargest(8, "score"),
        scores[scores["score"].between(0.9, 0.9999)][:8],
    ]
    by_likeness = {"equal": [], "different": []}
    for left, right in pd.concat(sample)[["left", "right"]].to_numpy():
        explanation = explainer.explain(findings.key(left), findings.key(right), [])
        terms = {term.name: term.value for term in explanation.terms}
        assert sum(terms.values()) == pytest.approx(explanation.score)
        printed = re.findall(r"^  ([-+=])(\d\.\d+)", str(explanation), re.MULTILINE)
        assert sum(float(sign + figure) for sign, figure in printed[:-1]) == pytest.approx(float(printed[-1][1]))
        for column in explanation.columns:
            by_likeness.get(column.likeness, []).append(terms.get(column.name))
    assert np.mean(by_likeness["different"]) < 0 < np.mean(by_likeness["equal"])


def test_a_pair_without_rivals_is_explained_by_its_fields_alone(published):
    findings = findings_of(published)
    left, right = findings.scores[findings.scores["score"] < 0.5].nlargest(1, "score")[["left", "right"]].to_numpy()[0]
    pair = pd.DataFrame({"left": [left], "right": [right], "found": True})
    pair = pair.assign(**similarities(findings.serialized, pair))
    (alone,) = score_pairs(findings.scorer, findings.serialized, None, pair, findings.labels[:0])["score"]
    assert score_terms(findings, left, right, alone)[-1].value == pytest.approx(0, abs=1e-3)
