"""What a partition does to the results."""

import shutil

import dagster as dg
import networkx as nx
import pandas as pd
import pytest
import sqlalchemy as sa

from em_pipeline import PipelineError, Project
from em_pipeline.explaining.findings import Key
from em_pipeline.resources.instance import open_instance
from tests.increments.arriving import emails, person, states, write
from tests.postgres_server import free_port
from tests.projects import computed, configure, contents, entity_ids, history_text, invoke, materialize, read


def test_the_first_partition_trains_the_graph_and_joins_or_founds_entities(folder, tmp_path):
    project, ids = Project(folder), entity_ids(folder)
    assert not (folder / "output/neighbours.csv").exists()
    pair, shop = read(folder / "output/matches.csv").iloc[0], read(folder / "shop.csv")
    twin = shop[shop["customer_id"] == pair.right_id].assign(customer_id="twin")
    stranger = pd.DataFrame([dict.fromkeys(shop.columns, "zzyzx") | {"customer_id": "stranger"}])
    file = write(tmp_path / "day.csv", twin, stranger)

    said = invoke("apply", file, "--source", "shop", "--project", folder).output
    assert "Applied shop/day.csv: 2 added, 0 replaced, 0 deleted." in said
    now = entity_ids(folder)
    assert now["shop", "twin"] == ids["crm", pair.left_id]
    assert now["shop", "stranger"] not in set(ids)
    assert now[ids.index].equals(ids)
    assert read(folder / "output/changes.csv")["origin"].iloc[-1] == "partition shop/day.csv"
    neighbours = read(folder / "output/neighbours.csv").set_index("id")["other_id"]
    assert neighbours["twin"].iloc[0] == pair.left_id
    findings = project.findings()
    listed = [findings.position(Key("crm", other)) for other in neighbours["stranger"]]
    assert all(findings.was_found(findings.position(Key("shop", "stranger")), other) for other in listed)

    with open_instance(project) as instance:
        for name in ("records", "graph_model", "entities", "golden_records", "output_files"):
            event = instance.get_latest_materialization_event(dg.AssetKey(name))
            assert event.asset_materialization.metadata["partition"].value == "shop/day.csv"
        assert instance.get_materialized_partitions(dg.AssetKey("applied_increment")) == {"shop/day.csv"}
    assert "zzyzx" not in history_text(folder)

    before = contents(folder / "output")
    assert "Nothing has changed" in invoke("apply", file, "--source", "shop", "--project", folder).output
    assert contents(folder / "output") == before
    assert computed(materialize(folder)) == set()
    assert {name for name, _ in contents(folder / "output").items() ^ before.items()} == {"report.html", "summary.json"}

    shutil.rmtree(folder / ".cache")  # the nightly run refits, on the partition's records too
    project.run()
    kept = entity_ids(folder) == now
    assert kept["shop", "twin"] and kept["shop", "stranger"]
    assert kept.mean() > 0.99  # new models may decide a pair at the threshold the other way
    assert "twin" in set(read(folder / "output/neighbours.csv")["id"])


def test_a_deletion_leaves_no_trace_and_splits_what_it_held_together(project, tmp_path):
    gone = read(project.folder / "crm.csv")["id"][0]
    one, other = read(project.folder / "output/matches.csv").query("left_id != @gone")["right_id"].iloc[[3, 9]]
    (project.folder / "same.csv").write_text(f"left_id,right_id,label\n{gone},{one},1\n{gone},{other},1\n")
    configure(project.folder, labels=["same.csv"])
    project.run()
    assert entity_ids(project.folder)["shop", one] == entity_ids(project.folder)["shop", other]

    (change,) = project.apply(pd.DataFrame({"id": [gone, "unknown"], "_deleted": True}), "crm").changes
    assert (change.added, change.replaced, change.deleted) == (0, 0, 1)
    assert entity_ids(project.folder)["shop", one] != entity_ids(project.folder)["shop", other]
    assert "split" in set(read(project.folder / "output/changes.csv").query("origin.str.contains('frame')")["change"])
    assert not project.run().changed
    assert invoke("graph", "--export", tmp_path / "graph.xml", "--project", project.folder).exit_code == 0
    nodes = nx.read_graphml(tmp_path / "graph.xml").nodes.values()
    exported = {(node["source"], node["name"]) for node in nodes if node["kind"] == "record"}
    assert exported == set(entity_ids(project.folder).index)
    assert not [path for path in (project.folder / "output").rglob("*.csv") if gone in path.read_text()]


def test_a_correction_replaces_its_partition_and_later_ones_still_win(project, tmp_path):
    original, (a, b) = emails(project), read(project.folder / "crm.csv")["id"][:2]
    first = [person(project, 0, email="first"), person(project, 1, email="first"), person(project, 2, id="mistake")]
    project.apply(write(tmp_path / "one.csv", *first), "crm")
    project.apply(write(tmp_path / "two.csv", person(project, 0, email="second")), "crm")

    person(project, 0, email="mended").to_parquet(tmp_path / "mended.parquet")
    project.apply(tmp_path / "mended.parquet", replace="one")
    assert emails(project).to_dict() == original.to_dict() | {a: "second"}

    write(project.folder / "store/partitions/crm/two.csv", person(project, 1, email="in place"))
    assert "Applied crm/two.csv" in invoke("backfill", "--from", "one", "--project", project.folder).output
    assert emails(project).to_dict() == original.to_dict() | {a: "mended", b: "in place"}
    assert states(project) == [("crm/one.csv", "applied"), ("crm/two.csv", "applied")]


def test_a_run_applies_what_waits_before_what_the_source_says_now(project):
    crm, (a, b) = read(project.folder / "crm.csv"), read(project.folder / "crm.csv")["id"][:2]
    configure(project.folder, labels=["missing.csv"])
    with pytest.raises(PipelineError, match="there is no file"):
        project.apply(crm[:2].assign(email="partition"), "crm")
    configure(project.folder, labels=[])
    write(project.folder / "inbox/crm/bad.csv", person(project, 0), person(project, 0))
    write(project.folder / "crm.csv", crm[:1].assign(email="source"), crm[1:])

    result = invoke("run", "--project", project.folder)
    assert result.exit_code == 0 and "The partition crm/bad.csv was refused" in result.output
    assert states(project) == [("crm/frame.parquet", "applied"), ("crm/bad.csv", "refused")]
    assert emails(project)[[a, b]].tolist() == ["source", "partition"]


def test_a_refused_file_holds_up_nothing_and_keeps_its_place(project):
    inbox, (a, b) = project.folder / "inbox/crm", read(project.folder / "crm.csv")["id"][:2]
    write(inbox / "p10.csv", person(project, 0, email="ten"))
    write(inbox / "p2.csv", person(project, 0), person(project, 0))
    write(inbox / "p1.csv", person(project, 0, email="one"), person(project, 1, email="one"))
    (project.folder / "inbox/stray.csv").write_text("id\n")
    assert "0 applied, 3 waiting, 0 refused" in invoke("status", "--project", project.folder).output

    with pytest.raises(PipelineError, match=r"crm/p2.csv was refused.*repeated values, on lines 2, 3"):
        project.backfill()
    assert emails(project)[[a, b]].tolist() == ["ten", "one"]
    said = invoke("status", "--project", project.folder).output
    assert (
        "2 applied, 0 waiting, 1 refused" in said and "refused  crm/p2.csv" in said and "ignored  inbox/stray" in said
    )

    write(
        project.folder / "store/partitions/crm/p2.csv", person(project, 0, email="two"), person(project, 1, email="two")
    )
    assert [change.partition for change in project.backfill().changes] == ["crm/p2.csv"]
    assert emails(project)[[a, b]].tolist() == ["ten", "two"]


def test_a_partition_is_applied_only_after_those_that_arrived_before_it(project, tmp_path):
    write(project.folder / "inbox/crm/z.csv", person(project, 0, id="new", email="earlier"))
    summary = project.apply(write(tmp_path / "a.csv", person(project, 0, id="new", email="later")), "crm")
    assert [change.partition for change in summary.changes] == ["crm/z.csv", "crm/a.csv"]
    assert emails(project)["new"] == "later"


def test_a_guard_refuses_a_partition_until_it_is_accepted(project):
    everyone = read(project.folder / "shop.csv")[["customer_id"]].assign(_deleted="true")
    before = contents(project.folder / "output")
    with pytest.raises(PipelineError, match=r"match rate has collapsed.*--accept on `em-pipeline apply`"):
        project.apply(everyone, "shop")
    assert contents(project.folder / "output") == before
    project.apply(everyone, "shop", accept=True)
    assert states(project) == [("shop/frame.parquet", "applied")]
    assert read(project.folder / "output/matches.csv").empty and read(project.folder / "output/neighbours.csv").empty


def test_the_graph_can_start_empty(project):
    configure(project.folder, graph={"pretrain": False, "dimensions": 16})
    project.apply(person(project, 0, id="a"), "crm")
    project.apply(read(project.folder / "shop.csv")[:1].assign(customer_id="b"), "shop")
    assert read(project.folder / "output/neighbours.csv")[["id", "other_id"]].to_numpy().tolist() == [
        ["a", "b"],
        ["b", "a"],
    ]


def test_the_database_catches_up_when_the_run_is_tried_again(project, postgres_url, monkeypatch):
    configure(project.folder, outputs={"url": "${DATABASE}"})
    monkeypatch.setenv("DATABASE", f"postgresql://me@127.0.0.1:{free_port()}/results")
    with pytest.raises(PipelineError, match="Cannot publish the results"):
        project.apply(person(project, 0, id="new"), "crm")
    monkeypatch.setenv("DATABASE", postgres_url)
    assert not project.backfill().changed
    database = sa.create_engine(sa.make_url(postgres_url).set(drivername="postgresql+psycopg2"), poolclass=sa.NullPool)
    assert "new" in set(pd.read_sql("select id from em_neighbours", database)["id"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--source", "crn"], "no source 'crn'. Did you mean `crm`?"),
        ([], "Say which source the records belong to: crm, shop."),
        (["--replace", "monday"], "There is no partition called 'monday'."),
    ],
)
def test_a_mistaken_command_is_a_message(project, arguments, message):
    result = invoke("apply", project.folder / "crm.csv", *arguments, "--project", project.folder)
    assert result.exit_code == 1 and message in result.output
    assert states(project) == []
