"""Which columns of different sources hold the very same thing: by their names, and by how alike their values are."""

import difflib
from itertools import combinations

from em_pipeline.records.kinds import ANOTHER_PARTY, KINDS
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.records.sampling import Column

Group = list[Column]

_LEAST_LIKENESS = 0.3
_SAME_NAME = 2.0
_WORTH_OF_A_NAME = 0.4
_WORTH_OF_A_KIND = 0.3
_SELDOM_TWICE = {"email", "phone", "person", "address", "product"}  # two such columns are likely to be counterparts
_PLAIN = {"code", "number", "category", "phone"}  # a column of digits may be taken for any of these


def _key(column: Column) -> str:
    return column.sample.words.replace(" ", "") or column.name


def _may_pair(one: Column, other: Column) -> bool:
    if one.sample.is_called(ANOTHER_PARTY) != other.sample.is_called(ANOTHER_PARTY):
        return False
    if one.kind == other.kind:
        return one.role == other.role
    kinds = {one.kind, other.kind}
    are_words = all(KINDS[kind].is_wording or kind == "category" for kind in kinds)
    return kinds <= _PLAIN or (are_words and one.role == other.role == WHOLE)


def _likeness(one: Column, other: Column) -> float:
    """Mostly the overlap of the two word distributions (Bhattacharyya's coefficient)."""
    if _key(one) == _key(other):
        return _SAME_NAME
    if not _may_pair(one, other):
        return 0
    overlap = sum((share * other.word_shares.get(word, 0)) ** 0.5 for word, share in one.word_shares.items())
    names = difflib.SequenceMatcher(None, _key(one), _key(other)).ratio() ** 2
    are_one_of_a_kind = one.kind == other.kind and one.kind in _SELDOM_TWICE
    return overlap + _WORTH_OF_A_NAME * names + _WORTH_OF_A_KIND * are_one_of_a_kind


def pair_up(groups: list[Group], free: list[Column]) -> list[Group]:
    """Joins the groups of `free` columns, most alike first, while no source gets two columns in one group."""
    group_of = {column: group for group in groups for column in group}
    across = [(one, other) for one, other in combinations(free, 2) if one.source != other.source]
    likeness = {pair: _likeness(*pair) for pair in across}
    for one, other in sorted(across, key=lambda pair: -likeness[pair]):
        kept, added = group_of[one], group_of[other]
        if likeness[one, other] >= _LEAST_LIKENESS and not sources_of(kept) & sources_of(added):
            kept += added
            group_of.update(dict.fromkeys(added, kept))
            added.clear()
    return [group for group in groups if group]


def sources_of(group: Group) -> set[str]:
    return {column.source for column in group}
