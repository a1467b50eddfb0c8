"""An audit from end to end, of results that miss many matches."""

import json
import shutil

import dagster as dg
import pandas as pd
import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.engine.auditing import Auditor
from em_pipeline.resources.instance import open_instance
from em_pipeline.review.app import page_app
from em_pipeline.review.auditing import AuditAnswers, AuditQuestions
from em_pipeline.store.accuracy import HOW_TO_MEASURE, OUTDATED
from tests.projects import configure, contents, edit, entity_ids, invoke, read
from tests.servers import request, serving


@pytest.fixture(scope="module")
def exported(first_run, tmp_path_factory):
    folder = shutil.copytree(first_run, tmp_path_factory.mktemp("audit") / "project", symlinks=True)
    scores = read(folder / "output/matches.csv")["score"].astype(float)
    configure(folder, matching={"threshold": float(scores.quantile(0.3))})
    Project(folder).run(accept=True)
    assert Project(folder).export_audit(folder / "sheet.csv", seed=0) == 100
    return folder


@pytest.fixture
def strict(exported, tmp_path):
    """A project whose threshold leaves out three matches in ten. sheet.csv is its audit, not yet answered."""
    return shutil.copytree(exported, tmp_path / "project", symlinks=True)


def true_pairs(folder):
    return set(map(tuple, read(folder / "truth.csv")[["left_id", "right_id"]].to_numpy()))


def answer(folder, rows=slice(None), name="sheet.csv"):
    sheet, true = read(folder / name), true_pairs(folder)
    labels = pd.Series(
        ["yes" if pair in true else "no" for pair in zip(sheet["left_id"], sheet["right_id"], strict=True)]
    )
    sheet.assign(label=labels.iloc[rows]).to_csv(folder / name, index=False)
    return folder / name


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def test_an_audit_measures_the_results_and_shows_the_figures_everywhere(strict):
    project, before = Project(strict), (strict / "output/matches.csv").read_bytes()
    unmeasured = json.loads((strict / "output/summary.json").read_text())
    assert HOW_TO_MEASURE in invoke("status", "--project", strict).output
    assert "have not been measured" in invoke("audit", "--json", "--project", strict).output

    told = invoke("audit", "--import", answer(strict), "--project", strict).output
    measured, truth = project.accuracy(), project.evaluate(strict / "truth.csv")
    assert holds(measured.precision, truth.precision)
    assert holds(measured.recall, truth.recall)
    assert measured.recall.high < 0.9
    assert (measured.answered, measured.run, measured.outdated) == (100, project.published().manifest.origin, False)
    for text in (told, invoke("status", "--project", strict).output):
        assert f"Precision {measured.precision}, recall {measured.recall}" in text
        assert measured.run in text
    figures = {"precision": measured.precision.model_dump(), "recall": measured.recall.model_dump()}
    assert json.loads(invoke("audit", "--json", "--project", strict).stdout) == figures
    summary = json.loads((strict / "output/summary.json").read_text())
    assert figures.items() <= summary["accuracy"].items()
    assert summary | {"accuracy": None} == unmeasured
    assert "not measured" not in (strict / "output/report.html").read_text()
    assert (strict / "output/matches.csv").read_bytes() == before
    with open_instance(project) as instance:
        metadata = instance.get_latest_materialization_event(dg.AssetKey("report")).asset_materialization.metadata
    assert (metadata["recall low"].value, metadata["audited run"].value) == (measured.recall.low, measured.run)


def test_the_answers_teach_the_next_run_which_does_not_flatter_the_figures(strict):
    project = Project(strict)
    measured, recall = project.import_audit(answer(strict)), project.evaluate(strict / "truth.csv").recall
    assert OUTDATED in invoke("run", "--accept", "--project", strict).output
    assert "measured on earlier results" in (strict / "output/report.html").read_text()
    assert project.evaluate(strict / "truth.csv").recall > recall
    outdated = measured.model_copy(update={"outdated": True})
    assert project.accuracy() == project.import_audit(strict / "sheet.csv") == outdated
    printed = invoke("audit", "--json", "--project", strict)
    assert (json.loads(printed.stdout)["recall"], printed.stderr) == (dict(measured.recall), f"Warning: {OUTDATED}\n")


def test_the_sheet_is_a_review_sheet_in_no_telling_order(strict):
    invoke("review", "--export", strict / "review.csv", "--project", strict)
    assert list(read(strict / "sheet.csv")) == list(read(strict / "review.csv"))
    audit = Project(strict).audits.read()[0]
    strata = pd.Series([pair.stratum for pair in audit.pairs])
    assert abs(strata.corr(strata.index.to_series())) < 0.3
    assert (strata.diff() == 0).mean() < 0.3


def test_stopping_early_leaves_a_smaller_sample_and_passing_over_widens_the_intervals(strict):
    project = Project(strict)
    assert project.import_audit(answer(strict, slice(5))) is None
    early = project.import_audit(answer(strict, slice(60)))
    patchy = project.import_audit(answer(strict, slice(99, None)))
    whole = project.import_audit(answer(strict))
    assert [(one.answered, one.undecided) for one in (early, patchy, whole)] == [(60, 0), (61, 39), (100, 0)]
    assert patchy.precision.low < early.precision.low < whole.precision.low


def test_another_sheet_goes_on_with_the_same_audit(strict):
    project, first = Project(strict), read(strict / "sheet.csv")[["left_id", "right_id"]]
    project.import_audit(answer(strict, slice(70)))
    invoke("audit", "--export", strict / "more.csv", "--count", 50, "--project", strict)
    more = read(strict / "more.csv")[["left_id", "right_id"]]
    assert more[:30].to_numpy().tolist() == first[70:].to_numpy().tolist()
    assert project.import_audit(answer(strict, name="more.csv")).answered == 120


def test_a_sheet_that_cannot_measure_changes_nothing(strict):
    project, before = Project(strict), contents(strict / "labels")
    with pytest.raises(PipelineError, match="is blank"):
        project.import_audit(strict / "sheet.csv")
    edit(answer(strict), lambda rows: rows.assign(right_id=rows["right_id"].to_numpy()[::-1]))
    with pytest.raises(PipelineError, match="no audit of this project drew"):
        project.import_audit(strict / "sheet.csv")
    with pytest.raises(PipelineError, match="not imported yet"):
        project.export_audit(strict / "sheet.csv")
    assert contents(strict / "labels") == before


@pytest.mark.parametrize(
    "options", [["--port", 0, "--json"], ["--export", "a.csv", "--json"], ["--json", "--count", 5]]
)
def test_options_that_do_not_go_together_are_refused(exported, options):
    assert invoke("audit", *options, "--project", exported).exit_code == 2


def test_a_recall_rests_on_the_scores_until_there_is_an_audit(strict):
    project = Project(strict)
    configure(strict, matching={"recall": 0.9})
    assert "`recall: 0.9` rests on the scores alone" in project.run(accept=True).warnings[0]
    project.import_audit(answer(strict))
    summary = project.run()
    assert summary.published.manifest.stages["tuned_threshold"].facts["basis"] == "audit"
    assert not summary.warnings
    assert project.evaluate(strict / "truth.csv").recall >= 0.9
    assert not project.run().changed


def test_an_audit_outlives_a_rename_and_holds_no_values_to_erase(strict):
    project = Project(strict)
    answer(strict)
    project.rename_source("crm", "accounts")
    edit(strict / "sheet.csv", lambda rows: rows.replace({"left_source": {"crm": "accounts"}}))
    assert project.import_audit(strict / "sheet.csv").answered == 100
    kept = (strict / "labels/audits.jsonl").read_text()
    assert not [email for email in read(strict / "crm.csv")["email"] if email and email in kept]
    assert '"crm"' not in kept


def test_the_page_asks_the_sample_and_lets_an_answer_be_taken_back(strict):
    project, true = Project(strict), true_pairs(strict)
    answers = AuditAnswers(project.answers, project.audits, Auditor(project).with_questions(25))
    with serving(page_app(project, AuditQuestions(answers, 25, finish=lambda audit: "Done"))) as server:

        def act(action, **arguments):
            return request(server.port, "POST", f"/api/{action}", arguments)[1]

        def say(question):
            label = "same" if (question["left"][1], question["right"][1]) in true else "different"
            return act("answer", left=question["left"], right=question["right"], label=label)

        first = act("question")["question"]
        state = act("take_back", step=say(first)["step"])
        assert (state["question"], project.audits.read()[0].reached, project.answers.read()) == (first, [], [])
        state = act("answer", left=first["left"], right=first["right"], label="unsure")
        while state["question"]:
            state = say(state["question"])
    assert state["note"] == "Done"
    assert (project.accuracy().answered, project.accuracy().undecided, len(project.answers.read())) == (24, 1, 25)


def test_with_deduplicate_the_audit_is_of_the_pairs_that_share_an_entity(folder):
    configure(folder, matching={"deduplicate": True})
    project = Project(folder)
    edit(folder / "crm.csv", lambda rows: pd.concat([rows, rows[:1].assign(id="copy")]))
    assert "Inside one source: " in invoke("run", "--project", folder).output
    project.export_audit(folder / "sheet.xlsx", count=10)
    sizes = entity_ids(folder).value_counts()
    strata = project.audits.read()[0].strata
    assert sum(stratum.size for stratum in strata if stratum.matched) == (sizes * (sizes - 1) // 2).sum()
