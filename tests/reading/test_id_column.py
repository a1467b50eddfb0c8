import pandas as pd
import pytest

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.ids import find_id_column, keyed

SOUND, REPEATING, ONE_BLANK = list("abcdef"), list("aabbcc"), [*"abcde", ""]
MANY = [f"k{number}" for number in range(20)]


@pytest.mark.parametrize(
    ("columns", "where", "expected"),
    [
        ({"name": SOUND, "ID": REPEATING, "uuid": SOUND}, "t.csv", "ID"),
        ({"soc_sec_id": SOUND, "rec_id": ONE_BLANK}, "t.csv", "rec_id"),
        ({"Entity Id": REPEATING, "title": SOUND}, "t.csv", "Entity Id"),
        ({"CustomerID": SOUND, "entity_id": REPEATING}, "t.csv", "CustomerID"),
        ({"customer_no": ONE_BLANK, "name": SOUND}, "t.csv", "customer_no"),
        ({"name": SOUND, "company_id": REPEATING}, "in.d/Companies_2024.csv", "company_id"),
        ({"customer_id": REPEATING, "item": SOUND}, "customer_orders.csv", None),
        ({"name": SOUND, "store_id": SOUND}, "t.csv", None),
        ({"name": MANY, "store_id": MANY, "tax_id": MANY, "region_id": ["x"] * 20}, "t.csv", "store_id"),
        ({"name": MANY, "store_id": MANY, "owner_id": MANY}, "t.csv", None),
        ({"soc_sec_id": SOUND, "name": SOUND}, "t.csv", None),
        ({"phone_number": SOUND, "paid": SOUND}, "t.csv", None),
    ],
)
def test_the_id_column_is_found_but_attributes_are_not_taken_for_it(columns, where, expected):
    assert find_id_column(pd.DataFrame(columns), None, where) == expected


def test_a_named_id_column():
    table = pd.DataFrame({"id": SOUND, "Part No": SOUND})
    assert find_id_column(table, "part_no", "t.csv") == "Part No"
    with pytest.raises(PipelineError, match=r"t\.csv has no id column 'Port No'\. Did you mean `Part No`"):
        find_id_column(table, "Port No", "t.csv")


def test_given_ids_stay_as_they_are_and_leave_the_columns():
    table = keyed(pd.DataFrame({"key": ["007", " 7"], "name": ["Ann", "Bob"]}), "key")
    assert table.to_dict("index") == {"007": {"name": "Ann"}, " 7": {"name": "Bob"}}


def test_ids_from_content_tell_copies_apart_and_ignore_position():
    table = pd.DataFrame({"first": ["ab", "a", "ab", "", "x", "ab"], "last": ["c", "bc", "c", "x", "", "c"]})
    before = keyed(table, None)
    assert before.index.is_unique
    added = pd.DataFrame({"first": ["new"], "last": ["row"]})
    after = keyed(pd.concat([added, table[::-1]]).assign(note="")[["note", "last", "first"]], None)
    pd.testing.assert_frame_equal(after.loc[before.index, ["first", "last"]], before)


def test_ids_from_content_never_change_between_versions():
    assert keyed(pd.DataFrame({"name": ["Ann", "Ann"]}), None).index.tolist() == [
        "ra569bcf6c43e633b",
        "ra569bcf6c43e633b-2",
    ]
