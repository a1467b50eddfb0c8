from em_pipeline import Project
from em_pipeline.engine.stages import graph_model as stage
from tests.increments.arriving import person
from tests.projects import configure, entity_ids, read


def trained(project):
    return project.published().facts(stage.graph_model)["records trained"]


def listed(project):
    return read(project.folder / "output/neighbours.csv")


def test_in_a_large_project_only_a_run_trains_more_than_what_has_arrived(folder, monkeypatch):
    monkeypatch.setattr(stage, "SMALL_PROJECT", 0)
    project, match = Project(folder), read(folder / "output/matches.csv").iloc[0]
    row = read(folder / "crm.csv")["id"].tolist().index(match.left_id)
    project.apply(person(project, row, id="first"), "crm")
    assert trained(project) == 1
    assert listed(project).query("id == 'first'")["other_id"].iloc[0] == match.right_id
    assert not project.run().changed

    configure(folder, graph={"dimensions": 32})
    project = Project(folder)
    project.apply(person(project, 1, id="second"), "crm")
    assert trained(project) == 1
    project.run()
    assert set(listed(project).query("source == 'crm'")["id"]) == {"first", "second"}

    project.graph()
    assert trained(project) == len(entity_ids(folder)) == listed(project)["id"].nunique()
