import re
import shutil

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline import Project
from em_pipeline.reporting.charts import WIDTH, score_chart
from tests.projects import configure, edit, materialize, metadata, read
from tests.review.support import pairs_in


def text_of(folder, section):
    html = (folder / "output/report.html").read_text()
    inside = re.search(f'<section id="{section}".*?</section>', html, re.DOTALL)[0]
    return " ".join(re.sub(r"<[^>]*>", " ", inside).split())


def test_the_same_input_gives_the_same_report_and_dagster_links_to_it(awkward):
    first = (awkward / "output/report.html").read_bytes()
    assert "first results" in text_of(awkward, "changes")
    for made in ("store", ".cache"):
        shutil.rmtree(awkward / made)
    (awkward / "output").unlink()
    links = metadata(materialize(awkward))["report"]
    assert (awkward / "output/report.html").read_bytes() == first
    assert (links["path"], links["url"]) == (str(file := awkward / "output/report.html"), file.as_uri())


def test_labels_are_measured_on_and_changes_are_counted(awkward):
    before, truth = read(awkward / "output/matches.csv"), read(awkward / "truth.csv")
    gone, records = before["right_id"][100], len(read(awkward / "output/entities.csv"))
    edit(awkward / "shop.csv", lambda rows: rows[rows["customer_id"] != gone])
    wrong = truth[:15].assign(right_id=np.roll(truth["right_id"][:15], 1))
    labels = pd.concat([truth[:15].assign(label=1), wrong.assign(label=0), truth[20:22].assign(label=0)])
    labels.to_csv(awkward / "labels.csv", index=False)
    configure(awkward, labels=["labels.csv"])
    Project(awkward).run()

    assert "Measured on the 32 pairs in the labels files" in text_of(awkward, "accuracy")
    assert "estimate" not in text_of(awkward, "accuracy").lower()
    then, now = set(pairs_in(before[before["right_id"] != gone])), set(pairs_in(read(awkward / "output/matches.csv")))
    changes, history = text_of(awkward, "changes"), read(awkward / "output/changes.csv")
    assert len(then - now) >= 2
    assert f"records {records} {records - 1} -1" in changes
    assert f"{len(now - then)} gained, {len(then - now)} lost" in changes
    assert f"{(history['change'] == 'split').sum()} split" in changes


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 1000)), st.integers(0, 1000))
def test_the_bars_hold_every_score_on_its_side_of_the_threshold(thousandths, limit):
    scores, threshold = np.array(thousandths, np.float32) / 1000, float(np.float32(limit) / 1000)
    bars = score_chart(scores, threshold).bars
    counts = [int(bar.title.rpartition(" ")[2]) for bar in bars]
    assert sum(counts) == len(scores)
    assert sum(count for count, bar in zip(counts, bars, strict=True) if bar.strong) == (scores >= threshold).sum()
    assert all(0 <= bar.x <= WIDTH for bar in bars)
