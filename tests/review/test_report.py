import json
import re

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline import Project
from em_pipeline.core.pairs import ends
from em_pipeline.entities.clustering import components
from em_pipeline.reporting.charts import WIDTH, score_chart
from em_pipeline.reporting.graphs import MOST_NODES, EntityGraph
from tests.projects import configure, edit, entity_ids, materialize, metadata, read
from tests.review.support import pairs_in


def text_of(folder, section):
    html = (folder / "output/report.html").read_text()
    inside = re.search(f'<section id="{section}".*?</section>', html, re.DOTALL)[0]
    return " ".join(re.sub(r"<[^>]*>", " ", inside).split())


def summary_of(folder):
    return json.loads((folder / "output/summary.json").read_text())


def assert_counts_agree_with_the_tables(folder):
    summary, matches, records = (
        summary_of(folder),
        read(folder / "output/matches.csv"),
        entity_ids(folder).reset_index(),
    )
    within = int((matches["left_source"] == matches["right_source"]).sum())
    assert (summary["records"], summary["entities"]) == (len(records), records["entity_id"].nunique())
    assert (summary["matches_between_sources"], summary["matches_within_sources"]) == (len(matches) - within, within)
    sources = records.groupby("entity_id")["source"].agg(list)
    for source, own in records.groupby("source"):
        beside = [sources[entity] for entity in own["entity_id"]]
        assert summary["sources"][source] == {
            "records": len(own),
            "matched_in_another_source": sum(set(members) != {source} for members in beside),
            "duplicated": sum(members.count(source) > 1 for members in beside),
            "alone": sum(len(members) == 1 for members in beside),
        }


def test_the_report_names_its_run_and_claims_no_accuracy(awkward):
    summary, page = summary_of(awkward), (awkward / "output/report.html").read_text()
    assert_counts_agree_with_the_tables(awkward)
    assert summary["matches_within_sources"] > 0
    assert "were not searched for" in text_of(awkward, "sources")
    assert summary["run"] == read(awkward / "output/changes.csv")["origin"][0]
    assert summary["run"] in page
    assert (summary["accuracy"], summary["changes"]) == (None, None)
    assert "first results" in text_of(awkward, "changes")
    assert "em-pipeline audit" in text_of(awkward, "accuracy")
    assert "%" not in text_of(awkward, "accuracy")

    links = metadata(materialize(awkward))["report"]
    assert (awkward / "output/report.html").read_text() == page
    assert (links["path"], links["url"]) == (str(file := awkward / "output/report.html"), file.as_uri())


def test_changes_cover_the_whole_run_and_are_not_repeated(awkward):
    before, crm, records = read(awkward / "output/matches.csv"), read(awkward / "crm.csv"), len(entity_ids(awkward))
    (inbox := awkward / "inbox/crm").mkdir(parents=True, exist_ok=True)
    for name, rows in {"a.csv": crm[10:13], "b.csv": crm[13:14]}.items():
        rows.assign(id=name + rows["id"]).to_csv(inbox / name, index=False)
    configure(awkward, inbox={"settle_seconds": 0})
    gone = before["right_id"][100]
    edit(awkward / "shop.csv", lambda rows: rows[rows["customer_id"] != gone])
    edit(awkward / "crm.csv", lambda rows: rows.assign(email=["new@example.org", *rows["email"][1:]]))
    Project(awkward).run()

    assert f"records {records} {records + 3} +3" in text_of(awkward, "changes")
    assert "4 added, 1 edited, 1 removed" in text_of(awkward, "changes")
    assert summary_of(awkward)["changes"]["before"]["matches"] == len(before)
    assert_counts_agree_with_the_tables(awkward)

    told, table = summary_of(awkward), (awkward / "output/golden.csv").stat()
    assert not Project(awkward).run().changed
    assert text_of(awkward, "changes").startswith("What changed No record, match or entity changed in the run of")
    assert summary_of(awkward) | {"changes": None} == told | {"changes": None}
    assert (awkward / "output/golden.csv").stat().st_ino == table.st_ino
    shown = (awkward / "output").resolve()
    Project(awkward).run()
    assert (awkward / "output").resolve() == shown


def test_matches_that_labels_change_are_counted_and_measure_nothing(awkward):
    before, truth = read(awkward / "output/matches.csv"), read(awkward / "truth.csv")
    wrong = truth[:15].assign(right_id=np.roll(truth["right_id"][:15], 1))
    labels = pd.concat([truth[:15].assign(label=1), wrong.assign(label=0), truth[20:22].assign(label=0)])
    labels.to_csv(awkward / "labels.csv", index=False)
    configure(awkward, labels=["labels.csv"])
    Project(awkward).run()

    assert "not measured" in text_of(awkward, "accuracy")
    then, now = set(pairs_in(before)), set(pairs_in(read(awkward / "output/matches.csv")))
    changes, history = text_of(awkward, "changes"), read(awkward / "output/changes.csv")
    assert len(then - now) >= 2
    assert f"{len(now - then)} gained, {len(then - now)} lost" in changes
    assert f"{(history['change'] == 'split').sum()} split" in changes


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 14).flatmap(lambda size: st.tuples(st.just(size), st.randoms(use_true_random=False))))
def test_an_entity_comes_apart_just_above_its_weakest_link(drawn):
    size, random = drawn
    pairs = {(random.randrange(right), right) for right in [*range(1, size)] * 2}
    links = pd.DataFrame(
        [(*pair, random.randrange(50, 100) / 100) for pair in pairs], columns=["left", "right", "score"]
    )
    graph = EntityGraph.of(1, np.arange(size), links)

    def is_whole(least):
        return len(set(components(size, *ends(links[links["score"] >= least])))) == 1

    assert is_whole(graph.weakest.score - 0.005)
    assert not is_whole(graph.weakest.score + 0.005)
    assert len({node.record for node in graph.nodes}) == min(size, MOST_NODES)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 1000)), st.integers(0, 1000))
def test_the_bars_hold_every_score_on_its_side_of_the_threshold(thousandths, limit):
    scores, threshold = np.array(thousandths, np.float32) / 1000, float(np.float32(limit) / 1000)
    bars = score_chart(scores, threshold).bars
    counts = [int(bar.title.rpartition(" ")[2]) for bar in bars]
    assert sum(counts) == len(scores)
    assert sum(count for count, bar in zip(counts, bars, strict=True) if bar.strong) == (scores >= threshold).sum()
    assert all(0 <= bar.x <= WIDTH for bar in bars)
