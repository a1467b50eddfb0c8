from collections import Counter

import pandas as pd
import pytest

from em_pipeline import Project
from em_pipeline.core.errors import PipelineError
from tests.projects import contents, edit, entity_ids, invoke, read


@pytest.mark.parametrize("source", ["crm", "shop"])
def test_a_mistyped_record_finds_its_entity_and_nothing_changes(folder, source):
    project, table, before = Project(folder), read(folder / f"{source}.csv"), contents(folder)
    for record in table[:20].to_dict("records"):
        key, name = list(record)[:2]
        found = project.lookup(record | {name: record[name][:-1]})
        assert found["entity_id"].tolist() == [int(entity_ids(folder)[source, record[key]])]
    assert contents(folder) == before


def test_a_stranger_and_an_empty_record_find_nothing(folder):
    project = Project(folder)
    assert project.lookup(name="Quentin Xylander", address="1 Nowhere Crescent", zip=99999).empty
    assert project.lookup(name="").empty


def test_a_warm_project_sees_the_next_run(folder):
    project, record = Project(folder), {"name": "Quentin Xylander", "address": "1 Nowhere Crescent", "city": "Ys"}
    assert project.lookup(record).empty
    edit(folder / "crm.csv", lambda table: table.set_index("id").T.assign(new=record).T.reset_index(names="id"))
    Project(folder).run()
    assert project.lookup(record)["id"].tolist() == ["new"]


def test_the_command(folder):
    record = read(folder / "crm.csv").iloc[0]
    result = invoke("lookup", "--project", folder, *(f"{column}={value}" for column, value in record[1:].items()))
    assert f"Entity {entity_ids(folder)['crm', record['id']]}, score 1.00" in result.output
    assert "has no equals sign" in invoke("lookup", "--project", folder, "Ann").output


def test_an_unknown_column_is_named(folder):
    with pytest.raises(PipelineError, match=r"column 'adress'.*address"):
        Project(folder).lookup(adress="1 High Street")


def test_neither_a_relative_nor_a_namesake_joins_a_person(folder):
    project, table = Project(folder), read(folder / "crm.csv").drop(columns="id")
    table = table[(table != "").all(axis="columns")]
    attached = Counter()
    for number in range(20):
        person = table.iloc[number]
        elsewhere = {"address": f"{number + 1} Quarry Bank", "city": "Yarmouth", "zip": "99001"}
        name = f"{['Quentin', 'Beatrice', 'Leopold', 'Winifred'][number % 4]} {person['name'].split()[-1]}"
        arrivals = {
            "relative": {"name": name, "dob": "2019-11-23", **person[["address", "city", "zip"]]},
            "namesake": {"name": person["name"], "dob": "2019-11-23", **elsewhere},
            "namesake without a birth date": {"name": person["name"], **elsewhere},
            "the same person, moved": {**person, **elsewhere},
        }
        attached.update(kind for kind, record in arrivals.items() if len(project.lookup(record)))
    assert attached == {"the same person, moved": 20}


def test_records_that_are_looked_up_together_get_the_answers_that_they_would_alone(folder):
    finder, rows = Project(folder).finder(), read(folder / "shop.csv")[:5].to_dict("records")
    stranger = {"name": "Quentin Xylander", "address": "1 Nowhere Crescent"}
    records = [*rows, rows[0] | {"town": ""}, stranger, stranger]
    for record, (together,) in zip(records, finder.each(records), strict=True):
        pd.testing.assert_frame_equal(together, finder.entities(record), atol=0.01)
