import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.config.renaming import with_source_renamed
from em_pipeline.store.answers import Answer, Answers
from tests.increments.arriving import person, states, write
from tests.projects import configure, contents, entity_ids, invoke, read


def test_records_partitions_answers_and_ids_survive_even_a_rename_that_was_cut_short(project, tmp_path, monkeypatch):
    folder, pair = project.folder, read(project.folder / "output/matches.csv").iloc[0].drop("score")
    project.answers.add([Answer(**pair, label="different")])
    project.apply(write(tmp_path / "day.csv", person(project, 5, id="mistake")), "crm")
    project.run()
    before = entity_ids(folder).rename({"crm": "customers"}, level="source")

    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(Answers, "rename_source", None)
        project.rename_source("crm", "customers")
    assert "rename-source crm customers" in invoke("run", "--project", folder).output
    assert "is now customers" in invoke("rename-source", "crm", "customers", "--project", folder).output

    after, project = entity_ids(folder), Project(folder)
    assert after.to_dict() == before.to_dict()
    assert after["customers", pair.left_id] != after["shop", pair.right_id]
    assert "neighbours.csv" in contents(folder / "output") and "records/crm.csv" not in contents(folder / "output")
    project.apply(person(project, 5, id="meant"), replace="day")
    assert set(entity_ids(folder).index) ^ set(after.index) == {("customers", "mistake"), ("customers", "meant")}
    assert states(project) == [("crm/day.csv", "applied")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("crn", "x", "Did you mean `crm`"), ("crm", "shop", "already has"), ("crm", "a/b", "becomes a file name")],
)
def test_a_bad_name_changes_nothing(folder, old, new, message):
    before = {name: content for name, content in contents(folder).items() if content}  # but for empty locks
    with pytest.raises(PipelineError, match=message):
        Project(folder).rename_source(old, new)
    assert {name: content for name, content in contents(folder).items() if content} == before


def test_every_setting_that_names_the_source_follows(tmp_path):
    template = """# Ours.
sources:
  NAME: crm.csv
  shop: shop.csv
matching:
  ignore: [NAME.notes, crm]
  duplicates: {NAME: false}
  fields:
    name:
      columns: {NAME: crm}
golden:
  preferred_sources: [shop, NAME]
kafka:
  servers: 127.0.0.1:9092
  topics: {NAME: crm}
"""
    (tmp_path / "pipeline.yaml").write_text(template.replace("NAME", "crm"))
    assert with_source_renamed(tmp_path, "crm", "people") == template.replace("NAME", "people")


def test_a_name_that_changes_the_order_of_the_sources_keeps_the_ids_and_the_rules(folder):
    configure(folder, matching={"reference": "crm"})
    Project(folder).run(accept=True)
    before = entity_ids(folder).rename({"crm": "warehouse"}, level="source")
    Project(folder).rename_source("crm", "warehouse")
    assert Project(folder).config.matching.reference == "warehouse"
    assert entity_ids(folder).to_dict() == before.to_dict()
