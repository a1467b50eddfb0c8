"""What the rules say about two records, in words."""

from collections.abc import Iterator

import numpy as np

from em_pipeline.entities.rules import DUPLICATES, REFERENCE, Agreement
from em_pipeline.explaining.findings import Findings

_LISTED = "They are listed in conflicts.csv."


def rule_reasons(findings: Findings, left: int, right: int) -> Iterator[str]:
    """The rule that joins the two, and those that were outranked."""
    together, joining = findings.groups[left] == findings.groups[right], findings.same_if(left, right)
    if joining and together:
        yield f"The rule `{joining}` joins them, which outranks any score."
    elif joining:
        yield f"The rule `{joining}` would join them, but is outranked. {_LISTED}"
    for agreement in findings.agreements:
        if together and agreement.forbids(np.array([left]), np.array([right]))[0]:
            yield f"The rule `{agreement.reason}` would part them, but {_what_joins(findings, agreement, left)}."


def parting_rule(findings: Findings, left: int, right: int) -> str | None:
    """The first rule that keeps the two records' entities apart, with a record of each that shows why."""
    sides = (findings.groups == findings.groups[left]) + 2 * (findings.groups == findings.groups[right])
    for agreement in findings.agreements:
        if not agreement.by_group(sides, 3).forbids(np.array([1]), np.array([2]))[0]:
            continue
        one, other = (findings.key(_holder(agreement, sides == sides[record], record)) for record in (left, right))
        key, _, name = agreement.reason.partition(": ")
        if key == REFERENCE:
            return f"They are kept apart because {one} and {other} are two records of the reference, which never merge."
        if key == DUPLICATES:
            return (
                f"They are kept apart because each entity has a record of {name}, which `matching.duplicates` says has "
                "no duplicates."
            )
        return f"The rule `{agreement.reason}` keeps them apart, whatever the score: {one} and {other} differ in it."
    return None


def _holder(agreement: Agreement, members: np.ndarray, record: int) -> int:
    """The record itself if it has a value, or else the first of its entity that has."""
    return record if agreement.is_filled[record] else int(np.flatnonzero(members & agreement.is_filled)[0])


def _what_joins(findings: Findings, agreement: Agreement, member: int) -> str:
    conflicts = findings.conflicts[findings.conflicts["reason"] == agreement.reason]
    if (findings.groups[conflicts["left"]] == findings.groups[member]).any():
        return '"same" labels outrank it. See conflicts.csv'
    return "another record of their entity holds both of their values"
