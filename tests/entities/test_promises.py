import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.entities.promises import keeping_promises, promises_that_count

RECORDS = st.sampled_from("abcdef")
PUBLISHED, NEW, ELSEWHERE, NEXT_ID = [1, 2, 3], [11, 12, 13], 7, 20


def table(pairs, column):
    frame = pd.DataFrame(list(pairs), columns=["id", column]).assign(source="s")
    return frame.astype({"source": "str", "id": "str", column: "Int64"})


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.dictionaries(RECORDS, st.sampled_from(PUBLISHED)),
    st.lists(st.tuples(RECORDS, st.sampled_from([*PUBLISHED, *NEW, ELSEWHERE, None]))),
    st.dictionaries(RECORDS, st.integers(0, 3)),
)
def test_whatever_was_promised_each_id_names_its_own_records_or_has_ended(before, told, groups):
    promises = promises_that_count(table(told, "entity_id"), NEW)
    previous = table(before.items(), "entity_id").astype({"entity_id": "int64"})
    assigned = keeping_promises(promises, table(groups.items(), "group"), previous, NEXT_ID)
    ids, changes = dict(zip(groups, assigned.entity_ids.tolist(), strict=True)), assigned.changes

    assert len({(groups[record], ids[record]) for record in ids}) == len({*groups.values()}) == len({*ids.values()})
    known = {*before.items(), *told}
    for entity_id in {one for one in ids.values() if one < NEXT_ID}:
        assert entity_id in [*before.values(), *NEW]
        assert any((record, entity_id) in known for record in ids if ids[record] == entity_id)
    merged, retired = (changes[changes["change"] == change] for change in ("merged", "retired"))
    given_out = {*before.values(), *(entity_id for _, entity_id in told if entity_id in NEW)}
    assert {*merged["from_entity_id"], *retired["entity_id"]} == given_out - {*ids.values()}
    assert {*merged["entity_id"]} <= {*ids.values()}
