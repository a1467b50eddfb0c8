import numpy as np
import pandas as pd
import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.config.model import Guards
from em_pipeline.quality.checks import check_candidate_recall, check_embeddings
from em_pipeline.quality.guards import ACCEPT_TAG, guard_result
from em_pipeline.store.answers import Answer
from tests.projects import configure, contents, edit, entity_ids, failure, history_text, invoke, materialize, read


def failed_checks(result):
    return {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}


@pytest.mark.parametrize(
    ("change", "check", "message"),
    [
        (lambda rows: rows.iloc[:0], "has_rows", "has no rows"),
        (lambda rows: rows.assign(id=rows["id"].mask(rows.index == 3, " ")), "ids_present", "is blank on line 5"),
        (lambda rows: pd.concat([rows.iloc[:1], rows]), "ids_unique", "repeated values, on lines 2, 3"),
        (lambda rows: rows.iloc[:50], "not_truncated", "it has 50 rows, and had"),
        (lambda rows: rows.iloc[:, :-1], "columns_kept", "has lost the column"),
        (lambda rows: rows.assign(id=rows["id"].str[1:]), "ids_kept", "has new ids in place of"),
    ],
)
def test_a_bad_source_stops_the_run_and_leaves_the_results(folder, change, check, message):
    before = contents(folder / "output")
    edit(folder / "crm.csv", change)
    result = materialize(folder)
    assert failed_checks(result) == {check}
    assert message in failure(result)
    # Dagster's own blocking lasts for one run only.
    assert "raw/crm is out of date, or did not pass" in failure(materialize(folder, "records"))
    assert contents(folder / "output") == before


def test_a_real_change_is_accepted_once(folder):
    edit(folder / "crm.csv", lambda rows: rows.iloc[:100])
    assert "`em-pipeline run --accept`" in invoke("run", "--project", folder).output
    assert invoke("run", "--project", folder, "--accept").exit_code == 0
    assert len(entity_ids(folder)["crm"]) == 100
    assert invoke("run", "--project", folder).exit_code == 0
    edit(folder / "crm.csv", lambda rows: rows.iloc[:10])
    assert "looks truncated" in invoke("run", "--project", folder).output


def test_a_collapsed_match_rate_changes_nothing_that_lasts(folder):
    good, manifest = (folder / "shop.csv").read_bytes(), Project(folder).published().manifest
    noise = np.random.default_rng(0)
    edit(
        folder / "shop.csv",
        lambda rows: rows.assign(**{name: [noise.bytes(6).hex() for _ in rows.index] for name in rows.columns[1:]}),
    )
    result = materialize(folder)
    assert "match_rate_held" in failed_checks(result)
    assert ACCEPT_TAG in failure(result)
    assert "entities is out of date, or did not pass" in failure(materialize(folder, "golden_records", "output_files"))
    (folder / "shop.csv").write_bytes(good)
    assert not Project(folder).run().changed
    assert Project(folder).published().manifest == manifest


def test_an_exploding_entity_is_blocked_until_a_tag_accepts_it(folder):
    ids = read(folder / "crm.csv")["id"]
    chain = {
        "left_source": "crm",
        "left_id": ids[:30].array,
        "right_source": "crm",
        "right_id": ids[1:31].array,
        "label": 1,
    }
    pd.DataFrame(chain).to_csv(folder / "chain.csv", index=False)
    configure(folder, labels="chain.csv")
    assert "no_giant_entity" in failed_checks(materialize(folder))
    assert materialize(folder, tags={ACCEPT_TAG: "true"}).success
    assert entity_ids(folder).value_counts().max() > 30


def test_a_few_records_are_no_collapse():
    before, now = ({"rows": 6, "match_rate": rate, "largest_entity": size} for rate, size in ((0.66, 2), (0, 1)))
    assert not any(check.problem for check in guard_result(now, before, Guards()))


def test_a_mostly_empty_column_is_a_warning_even_when_nothing_has_changed(folder):
    edit(folder / "crm.csv", lambda rows: rows.assign(fax=""))
    for _ in range(2):
        assert ["blank in fax" in warning for warning in Project(folder).run().warnings] == [True]


def test_embeddings_must_be_finite_and_low_recall_is_a_warning():
    assert check_embeddings(np.eye(3, dtype=np.float32)).problem is None
    assert "not finite for 2 records" in check_embeddings(np.array([[np.nan, 0], [0, 1], [np.inf, 0]])).problem
    assert check_candidate_recall(0.99).problem is None
    assert "only 50%" in check_candidate_recall(0.5).problem and not check_candidate_recall(0.5).blocking


def test_labels_must_name_known_ids_and_agree_unless_an_answer_settles_it(folder):
    pair = read(folder / "truth.csv").iloc[0]
    line = f"{pair.left_id},{pair.right_id}"
    (folder / "labels.csv").write_text(f"left_id,right_id,label\n{line},1\nnobody,{pair.right_id},0\n{line},0\n")
    configure(folder, labels=["labels.csv"])
    result = materialize(folder)
    assert failed_checks(result) == {"ids_known", "consistent"}
    assert "has ever had, on labels.csv line 3" in failure(result)
    assert "on labels.csv line 2, labels.csv line 4" in failure(result)

    edit(folder / "labels.csv", lambda rows: rows.drop(1))
    Project(folder).answers.add([Answer(**pair, label="different")])
    Project(folder).run()
    assert entity_ids(folder)["crm", pair.left_id] != entity_ids(folder)["shop", pair.right_id]


def test_a_users_expectation_blocks_or_warns_and_logs_no_value(folder):
    edit(folder / "crm.csv", lambda rows: rows.assign(email=rows["email"].mask(rows.index == 4, "private-value")))
    expectation = {"type": "expect_column_values_to_match_regex", "column": "email", "regex": "@|^N/A$"}
    configure(folder, sources={"crm": {"path": "crm.csv", "expectations": [expectation]}, "shop": "shop.csv"})
    with pytest.raises(PipelineError, match=r"match_regex on email: 1 of \d+ rows do not meet it, the first on line 6"):
        Project(folder).run()
    warning = expectation | {"severity": "warning"}
    configure(folder, sources={"crm": {"path": "crm.csv", "expectations": [warning]}, "shop": "shop.csv"})
    assert len(Project(folder).run().warnings) == 1
    history = history_text(folder)
    assert "do not meet it" in history and "private-value" not in history
