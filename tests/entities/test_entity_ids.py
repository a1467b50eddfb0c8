from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.entities.ids import assign_ids


def frame(column, by_record):
    """Capitals are the records of one source and small letters, with the same ids, those of another."""
    rows = [("A" if record.isupper() else "B", record.lower(), value) for record, value in by_record.items()]
    return pd.DataFrame(rows, columns=["source", "id", column])


def assign(groups, previous, next_id):
    result = assign_ids(frame("group", groups), frame("entity_id", previous), next_id)
    return dict(zip(groups, result.entity_ids.tolist(), strict=True)), result


def numbered(text):
    return {record: number for number, group in enumerate(text.split(), start=1) for record in group}


@pytest.mark.parametrize(
    ("before", "after", "ids", "changes"),
    [
        ("", "c ab", [11, 10], [("created", 10, 0, 2), ("created", 11, 0, 1)]),
        ("ab c", "c abxyz", [2, 1], []),
        ("a bc", "abc", [2], [("merged", 2, 1, 1)]),
        ("a b", "ba", [1], [("merged", 1, 2, 1)]),
        ("abc", "a bc", [10, 1], [("split", 10, 1, 1)]),
        ("ab", "b a", [10, 1], [("split", 10, 1, 1)]),
        ("abc de", "ab cde", [1, 2], [("split", 2, 1, 1)]),
        ("ab c", "c A", [2, 10], [("created", 10, 0, 1), ("retired", 1, 0, 2)]),
        ("a", "", [], [("retired", 1, 0, 1)]),
    ],
)
def test_the_larger_part_keeps_the_id(before, after, ids, changes):
    assigned, result = assign(numbered(after), numbered(before), 10)
    assert [assigned[group[0]] for group in after.split()] == ids
    assert list(result.changes.fillna(0).itertuples(index=False, name=None)) == changes


def plain_assignment(groups, previous, next_id):
    first = {group: min(record for record in groups if groups[record] == group) for group in groups.values()}
    overlaps = Counter((previous[record], first[groups[record]]) for record in groups if record in previous)
    ids = {}
    for old, group in sorted(overlaps, key=lambda overlap: (-overlaps[overlap], overlap)):
        if group not in ids and old not in ids.values():
            ids[group] = old
    for number, group in enumerate(sorted(set(first.values()) - set(ids))):
        ids[group] = next_id + number
    return {record: ids[first[group]] for record, group in groups.items()}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.dictionaries(st.sampled_from("ABCDEabcde"), st.integers(0, 4)), min_size=2, max_size=4))
def test_a_history_agrees_with_a_plain_oracle_and_never_reuses_an_id(history):
    previous, next_id, ended = {}, 1, set()
    for groups in history:
        assigned, result = assign(groups, previous, next_id)
        assert assigned == plain_assignment(groups, previous, next_id)
        changes, old, new = result.changes, set(previous.values()), set(assigned.values())
        merged = changes.loc[changes["change"] == "merged", "from_entity_id"]
        assert {*merged, *changes.loc[changes["change"] == "retired", "entity_id"]} == old - new
        assert new - old <= set(changes["entity_id"])
        assert not new & ended
        previous, next_id, ended = assigned, result.next_id, ended | (old - new)
