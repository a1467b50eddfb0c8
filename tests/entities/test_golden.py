import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.config.golden import GoldenSettings
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.entities.golden import GoldenPlan, golden_records
from em_pipeline.records.inference import infer_schema
from em_pipeline.records.serialized import serialize
from em_pipeline.records.table import Records


def records_of(**sources):
    tables = {source: pd.DataFrame(columns, dtype="str") for source, columns in sources.items()}
    return Records({source: table.set_axis(table.index.map("{:03}".format)) for source, table in tables.items()})


def planned(records, matching=None, **options):
    matching = MatchingSettings(**(matching or {}))
    serialized = serialize(records, infer_schema(records, matching), matching)
    return serialized, GoldenPlan.of(records, serialized.layout, GoldenSettings(**options))


def merged(records, entity_ids=None, matching=None, **options):
    """The records are one entity, unless their ids are given."""
    entity_ids = np.ones(len(records), int) if entity_ids is None else np.array(entity_ids, int)
    serialized, plan = planned(records, matching, **options)
    return golden_records(records, serialized, entity_ids, GoldenSettings(**options), plan)


def only_row(records, matching=None, **options):
    return merged(records, None, matching, **options).table.iloc[0].tolist()[2:]


def groups(records, **options):
    return [names for names, _ in planned(records, **options)[1].groups if len(names) > 1]


RECORDS = records_of(
    crm={"name": ["Rob", "Rob", "Robert Lee", ""], "seen": ["2020-01-05", "", "2021-06-01 09:00", "2030-01-01"]},
    shop={"customer": ["Bobby", "Bob"], "last_order": ["25/12/2020", "02/06/2021"]},
)
FIELDS = {
    "fields": {
        "name": {"kind": "name", "columns": {"shop": "customer"}},
        "seen": {"columns": {"shop": "last_order"}},
    }
}
MOVED = {
    "street": ["1 Elm Road", "1 Elm Road", "20 Kingfisher Avenue", ""],
    "city": ["Ely", "Ely", "Cambridge", ""],
    "postcode": ["", "CB7 4AA", "CB1 2AB", "CB1 2AB"],
    "seen": ["2020-01-01", "2020-02-01", "2024-01-01", "2025-01-01"],
}


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "Rob"),
        ({"default": "longest"}, "Robert Lee"),
        ({"rules": {"name": "newest"}, "date_column": "last_order"}, "Bob"),
        ({"rules": {"Customer": "preferred_source"}, "preferred_sources": ["shop"]}, "Bobby"),
        ({"rules": {"name": "all"}}, "Rob; Robert Lee; Bobby; Bob"),
    ],
)
def test_rules(options, name):
    assert only_row(RECORDS, FIELDS, **options)[0] == name


@pytest.mark.parametrize(("options", "name"), [({}, "Bobby"), ({"default": "most_common"}, "Rob")])
def test_a_reference_list_wins_unless_the_settings_say_otherwise(options, name):
    assert only_row(RECORDS, FIELDS, **GoldenSettings(**options).trusting("shop").model_dump())[0] == name


def test_all_names_one_giver_for_each_value():
    records = records_of(crm={"email": ["b@x.org", "n/a", "a@x.org", "a@x.org", "", "c@x.org"]})
    table, gave = merged(records, [1, 1, 1, 1, 2, 3], rules={"email": "all"})
    assert table["email"].tolist() == ["a@x.org; b@x.org", "", "c@x.org"]
    assert np.flatnonzero(gave).tolist() == [0, 2, 5]


@pytest.mark.parametrize(
    ("options", "address"),
    [
        ({}, ["1 Elm Road", "Ely", "CB7 4AA"]),
        # The newest record of all has no street.
        ({"rules": {"city": "newest"}, "date_column": "seen"}, ["20 Kingfisher Avenue", "Cambridge", "CB1 2AB"]),
        ({"together": [["postcode"]]}, ["1 Elm Road", "Ely", "CB1 2AB"]),
        ({"rules": {"postcode": "all"}}, ["1 Elm Road", "Ely", "CB1 2AB; CB7 4AA"]),
    ],
)
def test_an_address_comes_from_one_record(options, address):
    assert only_row(records_of(crm=MOVED), **options)[:3] == address


def test_many_bare_streets_do_not_outvote_a_full_address():
    table = {"street": ["1 Elm Rd"] * 5 + ["1 Elm Road"], "city": [""] * 5 + ["Ely"], "zip": [""] * 5 + ["01234"]}
    assert only_row(records_of(crm=table)) == ["1 Elm Road", "Ely", "01234"]


def test_a_whole_address_supports_the_same_one_in_parts():
    records = records_of(
        crm={"street": ["20 Kingfisher Avenue", "1 Elm Rd"], "city": ["Cambridge", "Ely"]},
        shop={"address": ["1 Elm Road, Ely"]},
    )
    assert only_row(records) == ["1 Elm Rd", "Ely"]


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ("no line town code note", ["no line town code"]),  # by their values alone
        ("house_no street city zip email_address", ["house_no street city zip"]),
        (
            "bill_house bill_street bill_city ship_zip ship_street",
            ["bill_house bill_street bill_city", "ship_zip ship_street"],
        ),
        ("house_no home_address birth_city zip note", ["house_no home_address zip"]),
    ],
)
def test_which_columns_make_an_address(headers, expected):
    rows = [[str(n), f"{street} Road", "Ely", f"0{n}234", "7"] for n, street in enumerate(["Elm", "Oak"])]
    table = pd.DataFrame(rows, columns=headers.split())
    assert groups(records_of(crm=table)) == [group.split() for group in expected]


def test_declared_columns_come_from_one_record_with_the_rest_of_their_address():
    records = records_of(crm=MOVED | {"price": ["5", "5", "7", "9"], "unit": ["", "kg", "box", "box"]})
    found = groups(records, together=[["price", "UNIT"], ["street", "seen"]])
    assert found == [["price", "unit"], ["street", "city", "postcode", "seen"]]


@pytest.mark.parametrize("kind", ["person", "name"])
def test_a_bare_surname_never_replaces_a_full_name(kind):
    records = records_of(crm={"name": ["Okafor", "Okafor", "OKAFOR, Ada"], "seen": ["2025-01-01", "", "2020-01-01"]})
    for rule in ("most_common", "newest"):
        assert (
            only_row(records, {"fields": {"name": {"kind": kind}}}, default=rule, date_column="seen")[0]
            == "OKAFOR, Ada"
        )


def test_name_parts_come_from_one_record_and_a_whole_name_elsewhere_is_kept():
    records = records_of(
        crm={"first_name": ["", "", "A", "Ann", "Annabel"], "last_name": ["Lee", "Lee", "Cole", "Cole", "Lee-Smith"]},
        shop={"full_name": ["Ann Cole"]},
    )
    assert only_row(records) == ["Ann", "Cole", "Ann Cole"]


def test_a_placeholder_never_wins():
    columns = {
        "city": ["N/A", "N/A", "Ely", " ", "unknown", "-"],
        "name": ["Walk-in customer", "WALK-IN CUSTOMER", "Ann", "walk-in customer", "", "Nil"],
        "country": ["", "", "", "", "", "NA"],
        "price": ["?", "?", "$$", "", "", ""],
    }
    matching = {"fields": {"name": {"blanks": ["walk-in customer"]}}, "ignore": ["price"]}
    table, gave = merged(records_of(crm=columns), [1, 1, 1, 2, 2, 3], matching, together=[["city"]])
    assert table[list(columns)].to_numpy().tolist() == [["Ely", "Ann", "", "$$"], [""] * 4, ["", "Nil", "NA", ""]]
    assert gave.sum(axis=1).tolist() == [0, 0, 3, 0, 0, 2]


def test_a_filler_never_wins_however_few_hold_it():
    columns = {
        "tax_id": ["000-00-0000", "000-00-0000", "900-90-0090", *(f"482-11-{9000 + 37 * n}" for n in range(9))],
        "phone": ["000-000-0000", "(999) 999-9999", "", *(f"(518) 555-{4000 + 37 * n}" for n in range(9))],
    }
    table = merged(records_of(crm=columns), [1, 1, 1, *range(2, 11)]).table
    assert table.loc[0, list(columns)].tolist() == ["900-90-0090", ""]


def test_a_default_date_and_a_switchboard_never_win():
    people, desk = range(200), "(212) 555-0000"
    columns = {
        "last_name": ["".join(chr(97 + int(digit)) for digit in f"{n}") + "son" for n in people],
        "dob": ["1900-01-01" if n % 3 < 2 else f"19{50 + n % 49}-03-{1 + n % 28:02}" for n in people],
        "phone": [desk if n % 3 < 2 else f"(212) 555-1{n:03}" for n in people],
        "mobile": [f"(917) 555-2{n:03}" for n in people],
    }
    table = merged(records_of(crm=columns), [n // 3 for n in people]).table
    assert table["dob"].tolist() == [*columns["dob"][2::3], ""]
    assert table["phone"].tolist() == [*columns["phone"][2::3], ""]
    assert (table["mobile"] != "").all()


def test_every_column_is_carried_whatever_its_name():
    records = records_of(
        crm={"entity_id": ["e"], "record_count": ["9"], "Note": [""], "name": ["Ann"]},
        shop={"note": ["vip"], "customer": ["Ann"], "name": ["basket"]},
    )
    matching = {"fields": {"name": {"columns": {"shop": "customer"}}}, "ignore": ["Note", "note", "shop.name"]}
    assert merged(records, matching=matching).table.iloc[0].to_dict() == {
        "entity_id": 1,
        "record_count": 2,
        "name": "Ann",
        "entity_id_2": "e",
        "record_count_2": "9",
        "Note": "vip",
        "name_2": "basket",
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"default": "newest"}, "needs date_column"),
        ({"rules": {"name": "preferred_source"}}, "needs preferred_sources"),
        ({"rules": {"nmae": "longest"}}, "golden.rules: there is no column 'nmae'. The columns are: name, seen"),
        ({"preferred_sources": ["erp"]}, "there is no source 'erp'"),
        ({"date_column": "name"}, "'name' of crm holds no dates"),
        ({"together": ["name", "seen"]}, "give a list of lists"),
        ({"together": [["name", "sene"]]}, "golden.together: there is no column 'sene'"),
        ({"together": [["name", "seen"], ["customer"]]}, "'name' is in two lists"),
        ({"together": [["name", "seen"]], "rules": {"name": "all"}}, "cannot give them all"),
    ],
)
def test_mistakes_in_the_settings(options, message):
    with pytest.raises((PipelineError, ValueError), match=message):
        merged(RECORDS, matching=FIELDS, **options)


CELLS = st.text("xy", max_size=2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 3), CELLS, CELLS, CELLS), min_size=1, max_size=10), st.booleans())
def test_agrees_with_a_plain_oracle(rows, longest):
    frame = pd.DataFrame(rows, columns=["entity", "a", "b", "c"])
    rule = "longest" if longest else "most_common"
    table, gave = merged(records_of(crm=frame[["a", "b", "c"]]), frame["entity"], default=rule, together=[["b", "c"]])
    expected, givers = [], np.zeros((len(rows), 3), bool)
    for entity, members in frame.groupby("entity"):
        expected.append([entity, len(members)])
        for group, places in ((["a"], [0]), (["b", "c"], [1, 2])):
            merits = {}
            for row, cells in members[group].iterrows():
                length = len("".join(cells))
                votes = sum((members[name] == cell).sum() for name, cell in cells.items() if cell)
                merits[row] = (length > 0, longest * length, votes, length)
            best = max(merits, key=merits.get)
            expected[-1] += members.loc[best, group].tolist()
            givers[best, places] = members.loc[best, group] != ""
    assert table.to_numpy().tolist() == expected
    assert gave.tolist() == givers.tolist()
