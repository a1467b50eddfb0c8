"""The checks of what the stages compute, each shown to fail on the fault that it is there for."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.encoding.static import StaticEncoder
from em_pipeline.engine.stages import reporting
from em_pipeline.graph import skip_gram
from em_pipeline.quality import computed
from em_pipeline.quality.guards import ACCEPT_TAG
from em_pipeline.resolving import rescoring
from em_pipeline.resolving.grouping import Census
from em_pipeline.resolving.numbered import NumberedRecords
from em_pipeline.thresholds.tuning import Point, Threshold
from tests.increments.arriving import person, states
from tests.pipeline.test_checks import failed_checks
from tests.projects import configure, contents, edit, entity_ids, materialize, read


def after(monkeypatch, owner, name, spoil):
    """Passes what a function returns through `spoil`."""
    function = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: spoil(function(*given)))


def forget_a_deletion(monkeypatch):
    function = NumberedRecords.after
    monkeypatch.setattr(NumberedRecords, "after", lambda self, arrivals, gone: function(self, arrivals, gone[:0]))


def lose_a_score(monkeypatch):
    after(monkeypatch, rescoring, "score_pairs", lambda scores: scores.assign(score=np.float32("nan")))


def miscount_an_entity(monkeypatch):
    after(monkeypatch, Census, "after", lambda census: census.model_copy(update={"sizes": census.sizes | {9: 1}}))


def diverge(monkeypatch):
    monkeypatch.setattr(skip_gram, "train", lambda weights, *_: weights[:3].fill(np.inf))


@pytest.mark.parametrize(
    ("fault", "check", "message"),
    [
        (forget_a_deletion, "every_record_indexed", "The indexes hold"),
        (lose_a_score, "scores_finite", "not a finite number"),
        (miscount_an_entity, "one_entity_a_record", "The entities hold"),
        (diverge, "training_converged", "left 3 of the graph's vectors"),
    ],
)
def test_a_fault_stops_a_night_and_a_partition_before_they_publish(project, monkeypatch, fault, check, message):
    before, edited = contents(project.folder / "output"), person(project, 0, email="edited")
    fault(monkeypatch)
    edit(project.folder / "crm.csv", lambda rows: pd.concat([edited, rows[1:]]))
    assert failed_checks(materialize(project.folder)) == {check}
    with pytest.raises(PipelineError, match=message):
        project.apply(edited, "crm")
    assert states(project) == [("crm/frame.parquet", "waiting")] and contents(project.folder / "output") == before


def test_an_encoder_that_has_collapsed_and_a_threshold_that_misses_the_labels_are_warnings(folder, monkeypatch):
    monkeypatch.setattr(StaticEncoder, "tune", lambda self, *_: self._table.fill(1))
    truth = read(folder / "truth.csv")[["left_id", "right_id"]]
    wrong = truth.assign(right_id=np.roll(truth["right_id"], 1))
    pd.concat([truth[:12].assign(label=0), wrong[20:32].assign(label=1)]).to_csv(folder / "labels.csv", index=False)
    configure(folder, labels=["labels.csv"], matching={"threshold": 0.9})
    result = materialize(folder, tags={ACCEPT_TAG: "true"})
    assert result.success and {"tells_records_apart", "separates"} <= failed_checks(result)


def test_a_poor_threshold_is_told_of_a_better_one_but_tables_with_no_matches_are_no_fault():
    curve = [Point(threshold=0.4, precision=0.9, recall=0.9, f1=0.9)]
    given = Threshold(value=0.9999, basis="given", f1=0.1, curve=curve)
    assert "At 0.40 it would be 90%" in computed.check_threshold(given).problem
    assert "far worse than 0.40" in computed.check_threshold(Threshold(value=0.9999, basis="given", better=0.4)).problem
    assert computed.check_threshold(Threshold(value=0.5, basis="estimate")).problem is None


def test_a_report_that_would_fetch_from_elsewhere_is_not_published(folder, monkeypatch):
    after(monkeypatch, reporting, "_details", lambda page: page + '<img src="//elsewhere.example/x">')
    edit(folder / "crm.csv", lambda rows: rows[1:])
    assert failed_checks(materialize(folder)) == {"self_contained"}
    assert b"elsewhere" not in (folder / "output/report.html").read_bytes()


def test_a_huge_report_is_a_warning_and_an_address_in_a_record_is_not():
    fetches, opens = computed.check_page(b"&lt;img src=//a.example&gt;" + b" " * computed.LARGEST_PAGE)
    assert fetches.problem is None and "25 MB" in opens.problem and not opens.blocking


def test_a_database_that_drops_rows_is_a_warning_and_an_emptied_table_is_filled_again(folder):
    configure(folder, outputs={"url": "sqlite:///results.db"})
    assert not Project(folder).run().warnings
    with closing(sqlite3.connect(folder / "results.db")) as database:
        database.executescript(
            "DELETE FROM em_entities; CREATE TRIGGER picky BEFORE INSERT ON em_entities WHEN new.source = 'shop' "
            "BEGIN SELECT RAISE(IGNORE); END"
        )
        (warning,) = Project(folder).run().warnings
        assert f"em_entities has {len(read(folder / 'crm.csv'))}, not {len(entity_ids(folder))}" in warning
        database.executescript("DROP TRIGGER picky")
    assert not Project(folder).run().warnings
