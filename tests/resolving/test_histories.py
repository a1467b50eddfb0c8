"""Seeded random histories of adds, edits, deletions, corrections and answers, against resolving everything at once."""

import random
import shutil

import numpy as np
import pandas as pd
import pytest

from em_pipeline import Project
from em_pipeline.candidates.search import find_candidates
from em_pipeline.config.writing import write_config
from em_pipeline.encoding.encoder import embed
from em_pipeline.engine.applying import apply_through, write_output
from em_pipeline.engine.run import open_run
from em_pipeline.engine.stages.golden import golden_records
from em_pipeline.engine.stages.matching import fine_tuned_model, serialized_records
from em_pipeline.engine.stages.resolution import match_relation
from em_pipeline.entities import golden
from em_pipeline.entities.ids import assign_ids
from em_pipeline.records.serialized import serialize_in
from em_pipeline.resolving import rule_index
from em_pipeline.resolving.excerpt import as_frame
from em_pipeline.scoring.scorer import score_pairs
from em_pipeline.store.answers import Answer
from tests.library import mistyped, people
from tests.projects import configure, read

EVERYONE = people(300)
KNOWN = 200  # of them are there from the start
STEPS = 8
RULES = {"same_if": [["phone"], ["born", "town"]], "must_agree": ["born"], "reference": "a"}
SETUPS = {"one source": (["a"], {}), "two sources": (["a", "b"], {}), "rules": (["a", "b"], RULES)}


@pytest.fixture(scope="module", autouse=True)
def few_holders_make_a_placeholder():
    """So that values become placeholders, and cease to be."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rule_index, "HOLDERS_OF_A_PLACEHOLDER", 5)
        yield


@pytest.fixture(scope="module", params=SETUPS)
def started(request, tmp_path_factory):
    folder, (sources, matching) = tmp_path_factory.mktemp("history"), SETUPS[request.param]
    rows = [(sources[0], f"p{n}", EVERYONE[n]) for n in range(KNOWN)]
    rows += [(sources[-1], f"q{n}", mistyped(EVERYONE[n], n, errors=1)) for n in range(KNOWN // 2)]
    for source in sources:
        table = pd.DataFrame([{"id": id, **person} for owner, id, person in rows if owner == source])
        table.to_csv(folder / f"{source}.csv", index=False)
    write_config(folder, [folder / f"{source}.csv" for source in sources], [None] * len(sources), [], matching)
    configure(folder, graph={"pretrain": False, "dimensions": 8, "walks_per_node": 2})
    Project(folder).run()
    return folder


class History:
    def __init__(self, folder, seed):
        self.project, self.draw, self.partitions = Project(folder), random.Random(seed), []
        self.sources = list(self.project.config.sources)

    def apply(self, source, rows, correcting=None):
        """Through the engine alone, which is several times quicker than through Dagster."""
        project, file = self.project, self.project.folder / f"day{self.draw.random()}.csv"
        pd.DataFrame(rows).reindex(columns=["id", *EVERYONE[0], "_deleted"]).to_csv(file, index=False)
        if correcting:
            project.ledger.correct(correcting, file)
        key = correcting or project.ledger.receive(source, file, project.published().log).key
        with project.store.lock(), open_run(project, "test", accept=True) as run:
            assert len(list(apply_through(run, [key]))) == 1
        self.partitions.append((source, key))

    def someone(self):
        return mistyped(self.draw.choice(EVERYONE), self.draw.random(), errors=self.draw.randint(0, 1))

    def step(self):
        draw, findings = self.draw, self.project.findings()
        source, correcting = draw.choice(self.sources), None
        if self.partitions and draw.random() < 0.25:
            source, correcting = draw.choice(self.partitions)
        table = findings.records.tables[source]
        # Records that have a match, and the latest arrivals, are those whose change shows.
        matched = findings.records.named(findings.matches)
        wanted = sorted({*matched["left_id"], *matched["right_id"]} & set(table.index))
        edited, deleted, copied = draw.sample(wanted, 3)
        rows = [{"id": f"{draw.choice('az')}{draw.random()}", **self.someone()} for _ in range(3)]
        rows += [{"id": f"{draw.choice('az')}{draw.random()}", **table.loc[copied]} for _ in range(2)]
        rows += [{"id": edited, **self.someone()}, {"id": deleted, "_deleted": "true"}]
        if copies := sorted(set(table.index[table.duplicated(keep=False)]) - {edited, deleted}):
            rows.append({"id": draw.choice(copies), "_deleted": "true"})
        if self.project.config.matching.same_if:
            rows += self.sharing_phones(table.drop([row["id"] for row in rows], errors="ignore"))
        self.answer(matched)
        self.apply(source, rows, correcting)

    def sharing_phones(self, table):
        """Strangers whom only a rule can join, some against another rule. Their numbers rise and fall."""
        draw, phones = self.draw, [person["phone"] for person in EVERYONE[:2]]
        rows = [{"id": f"s{draw.random()}", **self.someone(), "phone": draw.choice(phones)} for _ in range(3)]
        rows = [row | {"born": ""} if draw.random() < 0.6 else row for row in rows]
        holders = sorted(table.index[table["phone"].isin(phones)])
        return rows + [{"id": id, "_deleted": "true"} for id in holders if draw.random() < 0.5]

    def answer(self, matched):
        answers, one, other = self.project.answers, *matched.sample(2, random_state=self.draw.randrange(99)).iloc
        match self.draw.choice(["split", "join", "withdraw", None]):
            case "split":
                answers.add([Answer(**one, label="different")])
            case "join" if one["left_id"] != other["right_id"]:
                answers.add([Answer(**one[:2], **other[2:], label="same")])
            case "withdraw":
                answers.withdraw(answers.read()[:1])


def groups_of(labels):
    return {frozenset(members) for members in pd.Series(labels).groupby(labels).groups.values()}


@pytest.mark.parametrize("seed", range(2))
def test_increments_equal_resolving_everything_under_the_same_models(started, tmp_path, seed):
    history = History(shutil.copytree(started, tmp_path / "project", symlinks=True), seed)
    project = history.project
    for _ in range(STEPS):
        before = project.published()
        earlier_ids = before.entity_ids()
        history.step()
        published, found = project.published(), project.findings()
        records, numbered = published.log.records, published[serialized_records]
        serialized = serialize_in(numbered.layout, records)
        pd.testing.assert_frame_equal(as_frame(found.serialized.columns), as_frame(serialized.columns))
        for tally in serialized.tallies():
            assert numbered.frequencies.holders(tally.hashes).tolist() == tally.holders.tolist()

        # From the stored scores, all that follows is exact.
        stored = published[match_relation].rules
        index = rule_index.RuleIndex.of(stored.book, numbered.everything)
        assert stored.placeholders == index.placeholders
        rules = index.rules(numbered.everything)
        linkage = found.link(serialized, found.scores, found.threshold.value, found.labels, rules=rules)
        pd.testing.assert_frame_equal(found.matches, linkage.matches)
        assert found.conflicts.to_numpy().tolist() == linkage.conflicts.to_numpy().tolist()
        assert published.facts(match_relation)["conflicts"] == len(linkage.conflicts)
        ids = assign_ids(records.keys.assign(group=linkage.groups), earlier_ids, before.manifest.next_entity_id)
        assert found.entity_ids.tolist() == ids.entity_ids.tolist()
        assert published.entity_ids().sort_values(["source", "id"])["entity_id"].tolist() == ids.entity_ids.tolist()
        stored = published[golden_records]
        merged, gave = golden.golden_records(records, serialized, ids.entity_ids, project.config.golden, stored.plan)
        pd.testing.assert_frame_equal(stored.table(), merged)
        givers = stored.sources(numbered.everything, ids.entity_ids)
        assert givers["id"].tolist() == records.keys["id"].repeat(gave.sum(axis=1)).tolist()
        counts = [
            published.manifest.stages[name].facts["rows"] for name in ("records", "match_relation", "golden_records")
        ]
        assert counts == [len(records), len(linkage.matches), len(merged)]

    vectors = embed(published[fine_tuned_model], serialized)
    candidates = find_candidates(serialized, vectors, found.labels)
    scores = score_pairs(found.scorer, serialized, vectors, candidates, found.labels)
    # Scores are only nearly those of a full run, so one that all but equals the threshold may fall either side.
    stored_scores = scores[["left", "right"]].merge(found.scores, how="left")["score"].to_numpy()
    is_borderline = (np.abs([scores["score"], stored_scores] - np.array(found.threshold.value)) < 0.01).all(axis=0)
    scores["score"] = np.where(is_borderline, stored_scores, scores["score"])
    afresh = found.link(serialized, scores, found.threshold.value, found.labels)
    assert groups_of(found.entity_ids) == groups_of(afresh.groups)
    assert found.matches[["left", "right"]].equals(afresh.matches[["left", "right"]])
    assert np.abs(found.matches["score"] - afresh.matches["score"]).max() < 0.1

    with project.store.lock(), open_run(project, "test") as run:
        write_output(run)
    assert read(project.folder / "output/entities.csv")["entity_id"].astype(int).tolist() == ids.entity_ids.tolist()


def test_a_lookup_names_the_entity_that_applying_the_record_gives(started, tmp_path):
    history = History(shutil.copytree(started, tmp_path / "project", symlinks=True), seed=2)
    project, source, joined = history.project, history.sources[-1], 0
    for step in range(STEPS):
        if step % 3 == 0:
            history.step()
        record, before = history.someone(), project.published().entity_ids()
        named = project.lookup(record)
        history.apply(source, [{"id": f"new{step}", **record}])
        ids = project.published().entity_ids().set_index("id")["entity_id"]
        if ids[f"new{step}"] in set(before["entity_id"]):
            assert ids[f"new{step}"] in set(named["entity_id"])
            joined += 1
        elif len(history.sources) == 1:
            assert named.empty
        else:  # a lookup also meets the records of its own source
            assert set(named["source"]) <= {source}
    assert 0 < joined < STEPS
