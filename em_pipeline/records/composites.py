"""Fields of several columns: a first and a last name against a full name, three phones against one.

Each rule is given the groups of counterparts, and names those that make one field.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from em_pipeline.records.counterparts import Group, sources_of
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.date import DAY, MONTH, YEAR, piece_of_a_date
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.records.sampling import Column

_PLACES = r"city|town|suburb|locality|state|province|county|region|zip\w*|post ?code|postal|plz|ort|ville"
_SHARE_WITHIN = 0.4  # of a column's words, that another source's longer column must hold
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
    """A day, a month and a year in neighbouring columns, with the date that other sources have in their place."""
    for start in range(len(groups) - 2):
        pieces = groups[start : start + 3]
        if {piece_of_a_date(group[0].sample) for group in pieces} == {DAY, MONTH, YEAR}:
            for group in pieces:
                group[:] = [
                    replace(column, kind="date", role=piece_of_a_date(group[0].sample) or WHOLE) for column in group
                ]
            wholes = [
                g for g in _of_kind(groups, "date") if g[0].role == WHOLE and not sources_of(g) & sources_of(pieces[0])
            ]
            yield [*sorted(wholes, key=lambda group: -_shared_words(pieces, group))[:1], *pieces]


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
    if not column.sample.is_called(_PLACES) and column.kind not in ("name", "category", "code"):
        return False
    least = _SHARE_WITHIN / 2 if column.sample.is_called(_PLACES) else _SHARE_WITHIN * 2
    return _share_within(column, line) >= least and _share_within(line, column) >= _SHARE_OF_THE_LONGER


def _addresses(groups: list[Group]) -> Iterator[list[Group]]:
    for lines in _of_kind(groups, "address"):
        if lines[0].role == WHOLE:
            yield [lines, *(group for group in groups if any(_is_held_by(group, line) for line in lines))]


def _leftovers(groups: list[Group]) -> Iterator[list[Group]]:
    """Columns of no known kind, whose words one column of another source holds together."""
    wording = [group for group in groups if all(KINDS[column.kind].is_wording for column in group)]
    for whole in wording:
        for column in whole:
            pieces = [
                group
                for group in wording
                if column.source not in sources_of(group)
                and group[0].sample.mean_count(" ") < column.sample.mean_count(" ")
                and min(_share_within(group[0], column), _share_within(column, group[0])) >= _SHARE_WITHIN * 0.75
            ]
            if pieces and column.sample.mean_count(" ") < 4:
                yield [whole, *pieces]


def compose(counterparts: list[Group]) -> list[Group]:
    """The columns of each field, in the order of their tables."""
    groups = [list(group) for group in counterparts]
    fields = {id(group): [group] for group in groups}
    for rule in (_contacts, _dates, _names, _addresses, _leftovers):
        for together in list(rule([group for group in groups if len(fields.get(id(group), [])) == 1])):
            if len(together) > 1 and all(len(fields.get(id(group), [])) == 1 for group in together):
                ordered = [group for group in groups if any(group is member for member in together)]
                for group in ordered[1:]:
                    del fields[id(group)]
                fields[id(ordered[0])] = ordered
    return [[column for group in members for column in group] for members in fields.values()]


def is_composite(group: Group) -> bool:
    return max(Counter(column.source for column in group).values()) > 1
