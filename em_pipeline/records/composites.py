"""Fields of several columns: a first and a last name against a full name, three phones against one.

Each rule is given the groups of counterparts, and names those that make one field.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from em_pipeline.records.counterparts import Group, sources_of
from em_pipeline.records.kinds import ANOTHER_PARTY, KINDS
from em_pipeline.records.kinds.date import MONTH, YEAR, piece_of_a_date
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.records.sampling import Column

PLACES = r"city|town|suburb|locality|state|province|county|region|zip\w*|post ?code|postal|plz|ort|ville"
PURPOSES = r"\b(bill|ship|deliver|mail|home|work|office|prev|old|former)"
# The share of a column's words that another source's longer column must hold too.
_SHARE_OF_A_PLACE, _SHARE_OF_ANY_COLUMN, _SHARE_OF_A_PIECE = 0.2, 0.8, 0.3
_MOST_WORDS_OF_PIECES = 4
_SHARE_OF_THE_LONGER = 0.04  # that those words must make up there


def _of_kind(groups: list[Group], kind: str) -> list[Group]:
    return [group for group in groups if any(column.kind == kind for column in group)]


def _contacts(groups: list[Group]) -> Iterator[list[Group]]:
    """A number given as a mobile in one record is the home phone in another."""
    yield _of_kind(groups, "phone")
    yield _of_kind(groups, "email")


def _names(groups: list[Group]) -> Iterator[list[Group]]:
    """A whole name, with the pieces of it that other sources have in its place."""
    people = _of_kind(groups, "person")
    for whole in people:
        if all(column.role == WHOLE for column in whole):
            pieces = [g for g in people if g[0].role != WHOLE and not sources_of(g) & sources_of(whole)]
            if pieces:
                yield [whole, *pieces]
                return


def _dates(groups: list[Group]) -> Iterator[list[Group]]:
    """A year, a month and perhaps a day in neighbouring columns, with the date that other sources have instead."""
    roles = [piece_of_a_date(group[0].sample) for group in groups]
    for are_pieces, run in groupby(zip(groups, roles, strict=True), key=lambda item: item[1] is not None):
        pieces = {role: group for group, role in reversed(list(run)) if role}
        if not are_pieces or not {YEAR, MONTH} <= pieces.keys():
            continue
        for role, group in pieces.items():
            group[:] = [
                column if column.kind == "date" else replace(column, kind="date", role=role) for column in group
            ]
        others = [group for group in _of_kind(groups, "date") if not sources_of(group) & sources_of(pieces[MONTH])]
        others.sort(key=lambda group: -_shared_words([*pieces.values()], group))
        yield [*others[:1], *pieces.values()]


def _shared_words(pieces: list[Group], whole: Group) -> float:
    return sum(_share_within(piece[0], whole[0]) for piece in pieces)


def _share_within(piece: Column, whole: Column) -> float:
    return sum(share for word, share in piece.word_shares.items() if word in whole.word_shares)


def _is_held_by(piece: Group, line: Column) -> bool:
    """Whether a source that lacks these columns writes their values into its address line."""
    if line.source in sources_of(piece):
        return False
    column = piece[0]
    if column.kind == "address":
        return True
    if not column.sample.is_called(PLACES) and column.kind not in ("name", "category", "code"):
        return False
    least = _SHARE_OF_A_PLACE if column.sample.is_called(PLACES) else _SHARE_OF_ANY_COLUMN
    return _share_within(column, line) >= least and _share_within(line, column) >= _SHARE_OF_THE_LONGER


def _purposes(group: Group) -> set[str]:
    """What the headers say an address is for. Billing and shipping are two addresses."""
    return {purpose for column in group for purpose in re.findall(PURPOSES, column.sample.words)}


def _addresses(groups: list[Group]) -> Iterator[list[Group]]:
    for lines in _of_kind(groups, "address"):
        pieces = [group for group in groups if any(_is_held_by(group, line) for line in lines)]
        if lines[0].role == WHOLE:
            yield [lines, *(group for group in pieces if _purposes(group) <= _purposes(lines))]


def _is_piece_of(piece: Group, whole: Column) -> bool:
    column = piece[0]
    if whole.source in sources_of(piece) or column.sample.is_called(ANOTHER_PARTY):
        return False
    is_shorter = column.sample.mean_count(" ") < whole.sample.mean_count(" ") < _MOST_WORDS_OF_PIECES
    return is_shorter and min(_share_within(column, whole), _share_within(whole, column)) >= _SHARE_OF_A_PIECE


def _leftovers(groups: list[Group]) -> Iterator[list[Group]]:
    """Columns of no known kind, whose words one column of another source holds together."""
    wording = [group for group in groups if all(KINDS[column.kind].is_wording for column in group)]
    for whole in wording:
        for column in whole:
            yield [whole, *(group for group in wording if _is_piece_of(group, column))]


def compose(counterparts: list[Group]) -> list[Group]:
    """The columns of each field, in the order of their tables."""
    groups = [list(group) for group in counterparts]
    free, composites = list(groups), []
    for rule in (_contacts, _dates, _names, _addresses, _leftovers):
        for together in list(rule(free)):
            if len(together) > 1 and all(group in free for group in together):
                composites.append(sorted(together, key=groups.index))
                free = [group for group in free if group not in together]
    fields = sorted([*composites, *([group] for group in free)], key=lambda members: groups.index(members[0]))
    return [[column for group in members for column in group] for members in fields]


def is_composite(group: Group) -> bool:
    return max(Counter(column.source for column in group).values()) > 1
