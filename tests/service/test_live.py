"""The service's engine, without HTTP: what becomes of writes, and of the entity ids that they were told."""

import random
from contextlib import suppress

import pandas as pd
import pytest

from em_pipeline import Project
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine import erasing
from em_pipeline.engine.live import project as live_project
from em_pipeline.engine.live.errors import GoneError, NotNowError, UnknownError
from em_pipeline.engine.live.project import LiveProject, Request
from em_pipeline.engine.renaming import rename_source
from em_pipeline.store.partitions import Ledger
from tests.increments.arriving import emails, person, states
from tests.projects import configure, contents, edit, entity_ids, materialize, read
from tests.service.serving import ZELDA, ZELDA_IN_THE_SHOP, crm_record, stranger


def write(live, source, id, values):
    (receipt,) = live.write([Request(source, id, values)])
    if isinstance(receipt, Exception):
        raise receipt
    return receipt


def published_ids(project):
    return entity_ids(project.folder).astype(int).to_dict()


def live_ids(live):
    records = live.view.state.records
    return {key: record.entity_id for key, record in live.view.records(records.everything.keys.values.tolist()).items()}


def test_writes_keep_their_ids_through_a_run_that_hands_out_others(project, monkeypatch):
    live = LiveProject(project.folder)
    zelda = write(live, "crm", "Z", ZELDA).entity_id
    edit(project.folder / "crm.csv", lambda rows: pd.concat([rows, pd.DataFrame([stranger(1) | {"id": "A"}])]))
    with monkeypatch.context() as patch:  # as if the run had begun before the write
        patch.setattr(Ledger, "take_in_writes", lambda _: None)
        assert materialize(project.folder).success
    assert ("crm", "Z") not in published_ids(project)
    other = write(live, "crm", "B", stranger(2)).entity_id  # before it has seen that run
    assert len({zelda, other, published_ids(project)["crm", "A"]}) == 3

    live.follow()
    assert write(live, "shop", "Z", ZELDA_IN_THE_SHOP).entity_id == zelda
    told = live_ids(live)
    assert (told["crm", "Z"], told["crm", "B"]) == (zelda, other)
    project.run()
    assert published_ids(project) == told
    changes = read(project.folder / "output/changes.csv").set_index("entity_id")
    assert changes.loc[str(zelda), "origin"].startswith("partition crm/service-")
    assert not project.ledger.journal.batches()


def test_every_id_that_was_told_leads_to_its_records_after_a_random_history(project):
    chance, live = random.Random(0), LiveProject(project.folder)
    rows = {name: read(project.folder / f"{name}.csv") for name in ("crm", "shop")}
    rows = {name: table.set_index(table.columns[0])[:12] for name, table in rows.items()}
    told = set()
    for step in range(40):
        source = chance.choice(list(rows))
        id = chance.choice([*rows[source].index[:4], "N1", "N2", "N3"])
        values = chance.choice([None, rows[source].iloc[chance.randrange(12)].to_dict()])
        with suppress(UnknownError):
            told.add(write(live, source, id, stranger(step) if source == "crm" and step % 3 == 0 else values).entity_id)
        if step == 20:
            project.ledger.take_in_writes()
            live = LiveProject(project.folder)

    def fates():
        for entity_id in sorted(told):
            try:
                yield [member[1:3] for member in live.view.entity(entity_id).members]
            except GoneError:
                yield None

    before, living = live_ids(live), {id: fate for id, fate in zip(sorted(told), fates(), strict=True) if fate}
    project.run()
    live.follow()
    assert live.view.unpublished == 0
    assert published_ids(project) == before == live_ids(live)
    after = dict(zip(sorted(told), fates(), strict=True))  # none is unknown
    assert all(after[id] == members for id, members in living.items() if id in before.values())
    assert len(living) < len(told)


def test_an_entity_lives_on_in_the_record_that_replaces_its_last(project):
    live = LiveProject(project.folder)
    zelda = write(live, "crm", "old", ZELDA).entity_id
    assert write(live, "shop", "new", ZELDA_IN_THE_SHOP).entity_id == zelda
    write(live, "crm", "old", None)
    passing = write(live, "crm", "passing", stranger(1)).entity_id
    assert write(live, "crm", "passing", ZELDA).entity_id == zelda
    assert live.view.entity(passing).entity_id == zelda
    project.run()
    live = LiveProject(project.folder)
    assert [member.id for member in live.view.entity(passing).members] == ["passing", "new"]
    assert live.view.entity(passing).entity_id == zelda
    golden = read(project.folder / "output/golden.csv").set_index("entity_id", drop=False).loc[str(zelda)]
    assert {name: str(value) for name, value in live.view.entity(zelda).golden.items()} == golden.to_dict()


def test_writes_and_files_take_effect_in_order_of_arrival_and_a_repeat_changes_nothing(project):
    live, record = LiveProject(project.folder), crm_record(project.folder, 0)
    first, second = read(project.folder / "crm.csv")["id"][:2]
    assert write(live, "crm", first, record).outcome == "unchanged"
    assert not project.ledger.journal.has_entries

    assert write(live, "crm", second, ZELDA).outcome == "replaced"
    file = project.folder / "later.csv"
    pd.concat([person(project, row, email="file@example.org") for row in (0, 1)]).to_csv(file, index=False)
    project.ledger.receive("crm", file, None)
    assert write(live, "crm", first, record).outcome == "unchanged"  # but it must outlast the file
    project.run()
    assert emails(project)[[first, second]].tolist() == [record["email"], "file@example.org"]


def test_a_write_is_checked_at_once_and_never_refused_later(project):
    source = {"path": "crm.csv", "expectations": [{"type": "expect_column_values_to_not_be_null", "column": "name"}]}
    configure(project.folder, sources={"crm": source, "shop": "shop.csv"})
    live = LiveProject(project.folder)
    crowd = [Request("crm", f"{number}", ZELDA) for number in range(30)]  # which a guard would stop
    refusal, *receipts = live.write([Request("crm", "nameless", {"zip": "80221"}), *crowd])
    assert "expect_column_values_to_not_be_null on name" in str(refusal)
    project.backfill()
    assert [state for _, state in states(project)] == ["applied"]
    assert {published_ids(project)["crm", f"{number}"] for number in range(30)} == {receipts[0].entity_id}


def test_writes_obey_rules_and_labels_and_need_an_id_column(folder):
    truth = read(folder / "truth.csv").iloc[:1]
    truth.assign(label=0).to_csv(folder / "labels.csv", index=False)
    pd.DataFrame(map(stranger, range(3))).to_csv(folder / "list.csv", index=False)
    sources = {name: f"{name}.csv" for name in ("crm", "shop", "list")}
    configure(folder, sources=sources, labels="labels.csv", matching={"same_if": [["email"]]})
    Project(folder).run()
    live, (left, right) = LiveProject(folder), truth.iloc[0][["left_id", "right_id"]]

    edited = live.view.record("crm", left).values | {"zip": ""}
    assert write(live, "crm", left, edited).entity_id != live.view.record("shop", right).entity_id
    zelda = write(live, "crm", "Z", ZELDA).entity_id
    assert write(live, "shop", "Y", {"customer": "Yuri Other", "e_mail": ZELDA["email"]}).entity_id == zelda
    with pytest.raises(PipelineError, match="no id column"):
        write(live, "list", "1", stranger(4))


def test_erasing_reaches_the_journal_and_the_service(project, monkeypatch):
    live = LiveProject(project.folder)
    write(live, "crm", "Z", ZELDA)
    kept, log_facts = write(live, "crm", "K", stranger(1)).entity_id, erasing.log_facts

    def write_meanwhile(*arguments, **options):
        live.follow()
        write(live, "crm", "Z", ZELDA | {"zip": "80222"})
        return log_facts(*arguments, **options)

    monkeypatch.setattr(erasing, "log_facts", write_meanwhile)
    monkeypatch.setattr(live_project, "readable_results", None)  # the service must fit nothing
    project.erase("crm:Z")
    with pytest.raises(NotNowError, match="just been erased"):
        write(live, "crm", "Z", ZELDA)
    assert live.lacks_news()
    live.follow()
    assert not any(b"Quartermaine" in content for content in contents(project.folder).values())
    assert not any("Quartermaine" in pd.read_parquet(file).to_csv() for file in project.folder.rglob("*.parquet"))
    assert live.view.lookup.entities(ZELDA).empty
    assert live.view.record("crm", "K").entity_id == kept
    with pytest.raises(GoneError):
        write(live, "crm", "Z", ZELDA)


def test_renaming_a_source_takes_its_unpublished_writes_along(project):
    live = LiveProject(project.folder)
    write(live, "crm", "passing", stranger(1))
    zelda = write(live, "crm", "Z", ZELDA).entity_id
    write(live, "crm", "passing", None)
    rename_source(project, "crm", "clients")
    live.follow()  # between the rename and its run, which is left to fit the models
    assert not list(project.cache.folder.iterdir())
    project.run()
    assert published_ids(project)["clients", "Z"] == zelda
    with pytest.raises(NotNowError):
        write(live, "crm", "late", stranger(2))
    live.follow()
    assert live.view.record("clients", "Z").entity_id == zelda
    with pytest.raises(UnknownError):
        write(live, "crm", "late", stranger(2))


def test_the_service_fits_the_models_itself_if_no_run_follows_a_rename(project, monkeypatch):
    live = LiveProject(project.folder)
    rename_source(project, "crm", "clients")
    monkeypatch.setattr(live_project, "SECONDS_FOR_A_RUN_TO_BEGIN", 0)
    live.follow()
    assert write(live, "clients", "Z", ZELDA).outcome == "added"


def test_a_cut_that_was_killed_is_finished_once_and_half_a_line_is_dropped(project, monkeypatch):
    live = LiveProject(project.folder)
    live.write([Request("crm", "Z", ZELDA), Request("shop", "Z", ZELDA_IN_THE_SHOP)])
    with (project.ledger.journal.folder / "open.jsonl").open("a") as journal:
        journal.write('{"writes": [["crm", "half')
    receive = project.ledger._receive_batch
    monkeypatch.setattr(project.ledger, "_receive_batch", lambda *batch: receive(*batch) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        project.ledger.take_in_writes()

    live = LiveProject(project.folder)
    write(live, "crm", "next", stranger(1))
    assert [partition.source for partition in Project(project.folder).ledger.read()] == ["crm", "shop"]
    assert LiveProject(project.folder).view.unpublished == 3
