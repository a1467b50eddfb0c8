"""Rules and a reference list, from pipeline.yaml to output/."""

import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

from em_pipeline import Project
from em_pipeline.config.writing import write_config
from em_pipeline.explaining.findings import Key
from em_pipeline.review.learner import Learner
from em_pipeline.review.questions import Said
from tests.library import mistyped, people
from tests.projects import computed, configure, entity_ids, failure, history_text, invoke, materialize, read

EVERYONE = people(160)
RULES = {"same_if": [["tax_id"]], "must_agree": ["country"], "ignore": ["country"]}
FILLER = "999-99-9999"


@pytest.fixture(scope="module")
def ruled_run(tmp_path_factory):
    """a0 and b0 are strangers with one tax id. a1 and b1 are alike, in two countries. The last 120 have a filler."""
    folder = tmp_path_factory.mktemp("ruled")
    tax_ids = [f"{401 + n}-{10 + n}-{7000 + 37 * n}" for n in range(40)] + [FILLER] * 120
    a = [person | {"id": n, "tax_id": tax_ids[n], "country": "US"} for n, person in enumerate(EVERYONE)]
    b = [mistyped(EVERYONE[n], n, errors=1) | {"id": n, "tax_id": "", "country": ""} for n in range(60)]
    b[0] |= people(1, seed=9)[0] | {"tax_id": tax_ids[0].replace("-", "")}
    b[1]["country"] = "CA"
    for source, rows in {"a": a, "b": b}.items():
        pd.DataFrame(rows).to_csv(folder / f"{source}.csv", index=False)
    write_config(folder, [folder / "a.csv", folder / "b.csv"], ["id", "id"], [], RULES)
    return folder, Project(folder).run().warnings


@pytest.fixture
def ruled(ruled_run, tmp_path):
    return shutil.copytree(ruled_run[0], tmp_path / "project", symlinks=True)


def test_rules_outrank_scores(ruled_run):
    ids = entity_ids(ruled_run[0])
    assert ids["a", "0"] == ids["b", "0"]
    assert ids["a", "1"] != ids["b", "1"]
    assert ids["a", "2"] == ids["b", "2"]
    assert ids["a"].is_unique


def test_a_placeholder_is_named_to_the_user_and_not_to_dagster(ruled_run):
    folder, warnings = ruled_run
    assert any(f"{FILLER!r}, which 120 records share" in warning for warning in warnings)
    assert FILLER in (folder / "output/report.html").read_text()
    history = history_text(folder)
    assert "Placeholders" in history
    assert FILLER not in history


def test_a_lookup_obeys_the_rules(ruled_run):
    project, ids = Project(ruled_run[0]), entity_ids(ruled_run[0]).astype(int)
    assert project.lookup(tax_id="404 13 7111")["entity_id"].tolist() == [ids["a", "3"]]
    assert project.lookup(tax_id=FILLER).empty
    assert project.lookup(EVERYONE[5], country="us")["entity_id"].tolist() == [ids["a", "5"]]
    joined, possible = project.finder().entities_and_possible(EVERYONE[5] | {"country": "FR"})
    assert joined.empty
    assert possible[["entity_id", "reason"]].to_numpy().tolist() == [[ids["a", "5"], "must_agree: country"]]


def test_entities_that_a_rule_holds_apart_are_possible_matches(ruled_run):
    ids, possible = entity_ids(ruled_run[0]), read(ruled_run[0] / "output/possible_matches.csv")
    assert list(possible) == ["entity_id", "other_entity_id", "score", "reason"]
    held = possible[possible["reason"] == "must_agree: country"]
    assert held[["entity_id", "other_entity_id"]].to_numpy().tolist() == [[ids["a", "1"], ids["b", "1"]]]


def test_a_partition_names_placeholders_and_counts_matches_inside_a_source_apart(ruled, tmp_path):
    twin = people(1, seed=8)[0] | {"id": "twin", "tax_id": "405 14 7148", "country": ""}
    pd.DataFrame([twin]).to_csv(tmp_path / "more.csv", index=False)
    applied = invoke("apply", tmp_path / "more.csv", "--source", "a", "--project", ruled).output
    assert f"{FILLER!r}, which 120 records share" in applied
    assert "Inside one source: 1." in applied
    assert "Inside one source: 1." in invoke("status", "--project", ruled).output


def test_changing_a_rule_refits_nothing(ruled):
    configure(ruled, matching=RULES | {"must_agree": ["country", "born"]})
    assert not computed(materialize(ruled)) & {"serialized_records", "fine_tuned_model", "pair_scores"}
    conflicts = read(ruled / "output/conflicts.csv").to_numpy().tolist()
    assert conflicts == [["a", "0", "b", "0", "same_if: tax_id"]]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"matching": RULES | {"same_if": [["taxid"]]}}, "matching.same_if: there is no field or column 'taxid'"),
        ({"golden": {"rules": {"taxid": "all"}}}, "golden.rules: there is no column 'taxid'"),
    ],
)
def test_an_unknown_name_is_refused_before_the_models_are_fitted(ruled, section, message):
    shutil.rmtree(ruled / ".cache")
    configure(ruled, **section)
    result = materialize(ruled)
    assert message in failure(result)
    assert not computed(result) & {"fine_tuned_model", "pair_scores"}


def test_review_asks_nothing_that_a_rule_has_decided(ruled_run):
    findings = Project(ruled_run[0]).findings()
    joined, parted, free = (findings.position(Key("a", id)) for id in "012")
    partners = [findings.position(Key("b", id)) for id in "012"]
    doubtful = pd.DataFrame({"left": [joined, parted, free], "right": partners, "score": 0.5, "found": True})
    findings = replace(findings, scores=doubtful)
    nothing = Said.of(findings, [])
    assert Learner(findings, nothing.asked, nothing.untaught).scores["left"].tolist() == [free]


def test_a_sheet_asks_nothing_that_a_rule_has_decided(ruled_run, tmp_path):
    assert invoke("review", "--export", tmp_path / "all.csv", "--count", 5000, "--project", ruled_run[0]).exit_code == 0
    asked = read(tmp_path / "all.csv")
    assert len(asked)
    assert "1" not in asked["right_id"].tolist()  # b1 is the only record in its country


def test_the_nearest_misses_leave_out_what_a_rule_holds_apart(ruled_run):
    page = (ruled_run[0] / "output/report.html").read_text()
    misses = page.partition('id="nearest-misses"')[2].partition("</section>")[0]
    scores = [float(score) for score in re.findall(r"score <b>([\d.]+)", misses)]
    assert scores
    assert max(scores) < 0.5


@pytest.mark.parametrize(
    ("matching", "message"),
    [
        ({"same_if": ["tax_id"]}, "`matching.same_if`: give a list of lists"),
        ({"same_if": [[]]}, "`matching.same_if.0`"),
        ({"reference": "c"}, "the reference 'c' is not one of the sources: a, b"),
    ],
)
def test_a_malformed_rule_is_refused(ruled, matching, message):
    configure(ruled, matching=matching)
    assert message in invoke("run", "--project", ruled).output


def test_explain_names_the_rule_that_decided(ruled_run):
    project = Project(ruled_run[0])
    assert (
        project.explain("a:0", "b:0").reasons[0] == "The rule `same_if: tax_id` joins them, which outranks any score."
    )
    assert not any("better match" in reason for reason in project.explain("a:0", "b:0").reasons)
    parted = project.explain("a:1", "b:1")
    assert parted.reasons[1].startswith("The rule `must_agree: country` keeps them apart")
    assert not any("Clustering" in reason for reason in parted.reasons)


def test_records_are_looked_up_in_a_reference_list(tmp_path):
    listed = [person | {"id": n} for n, person in enumerate([*EVERYONE[:80], EVERYONE[0], mistyped(EVERYONE[1], 1)])]
    asked = [mistyped(EVERYONE[n], n, errors=1) | {"id": n} for n in range(0, 100, 2)]
    asked += [asked[3] | {"id": "copy"}, EVERYONE[1] | {"id": "one"}]
    for name, rows in {"register": listed, "crm": asked}.items():
        pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
    files = [tmp_path / "register.csv", tmp_path / "crm.csv"]
    assert invoke("match", *files, "--id", "id", "--reference", "register", "--project", tmp_path).exit_code == 0

    ids, best = entity_ids(tmp_path), pd.read_parquet(tmp_path / "output/best_matches.parquet")
    assert ids["register"].is_unique
    assert list(best) == ["source", "id", "rank", "reference_id", "score", "matched"]
    assert best.groupby("id")["rank"].agg(list).to_dict() == {str(row["id"]): [1, 2, 3] for row in asked}
    assert best.groupby("id")["score"].is_monotonic_decreasing.all()
    together = ids["crm"][best["id"]].to_numpy() == ids["register"][best["reference_id"]].to_numpy()
    assert best["matched"].tolist() == together.tolist()
    expected = {str(n): str(n) for n in range(0, 80, 2)} | {"copy": "6", "one": "1"}
    assert best[best["matched"]].set_index("id")["reference_id"].to_dict() == expected

    project = Project(tmp_path)
    assert "two records of the reference" in project.explain("register:0", "register:80").reasons[1]
    assert project.lookup(EVERYONE[3])[["source", "id"]].to_numpy().tolist() == [["register", "3"]]
    project.rename_source("register", "list")
    assert project.config.matching.reference == "list"


def test_tables_that_are_no_longer_published_are_emptied_in_the_database(ruled):
    def counts():
        Project(ruled).run(accept=True)
        with closing(sqlite3.connect(ruled / "results.db")) as database:
            tables = ("em_best_matches", "em_records_b")
            return [database.execute(f"select count(*) from {table}").fetchone()[0] for table in tables]

    configure(ruled, matching=RULES | {"reference": "b"}, outputs={"url": f"sqlite:///{ruled}/results.db"})
    assert all(counts())
    configure(ruled, matching=RULES, sources={"a": {"path": "a.csv", "id": "id"}})
    assert counts() == [0, 0]
