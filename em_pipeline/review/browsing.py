"""Entities as the page shows them, with the answers that no run has seen yet already obeyed."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import ends, label_of, touching
from em_pipeline.explaining.differences import shortened
from em_pipeline.explaining.explanation import link_reason
from em_pipeline.explaining.findings import Findings, Key, among
from em_pipeline.review.standing import Standing

Json = dict[str, Any]

IN_FULL = sys.maxsize
_NEIGHBOURS_LISTED = 3
_ROWS_SHOWN = 500  # of an entity's records, and of its links
_CELL_LENGTH = 160
_VALUES_PREVIEWED, _PREVIEW_LENGTH = 4, 80


def previewed(findings: Findings, keys: Iterable[tuple[str, str]]) -> list[Json]:
    return [{"key": key, "preview": _preview(findings, key)} for key in keys]


def _preview(findings: Findings, key: tuple[str, str]) -> list[str]:
    """The record's first few values. A record that is gone has none."""
    try:
        values = findings.values(findings.position(Key(*key)))
    except PipelineError:
        return []
    return [shortened(value, _PREVIEW_LENGTH) for value in values if value][:_VALUES_PREVIEWED]


def outline(standing: Standing, record: int) -> Json:
    key = standing.findings.key(record)
    return {
        "key": key,
        "entity_id": int(standing.entity_ids[record]),
        "size": int(standing.sizes[record]),
        "changed": bool(standing.is_changed[record]),
        "preview": _preview(standing.findings, key),
    }


def entity(standing: Standing, record: int, in_full: bool) -> Json:
    findings, members = standing.findings, standing.groups == standing.groups[record]
    rows = {findings.key(member): findings.values(member) for member in np.flatnonzero(members)[:_ROWS_SHOWN]}
    length = IN_FULL if in_full else _CELL_LENGTH
    links = among(standing.matches, members).sort_values("score", kind="stable")
    shown = links.head(_ROWS_SHOWN).assign(same=lambda pairs: label_of(pairs, standing.said.labels) == 1)
    return outline(standing, record) | {
        "columns": [attribute.name for attribute in findings.attributes],
        "records": [{"key": key, "values": [shortened(value, length) for value in row]} for key, row in rows.items()],
        "is_cut": any(len(value) > length for row in rows.values() for value in row),
        "link_count": len(links),
        "links": [
            {
                "left": findings.key(left),
                "right": findings.key(right),
                "because": link_reason(findings, left, right, score, same),
            }
            for left, right, score, same in shown[["left", "right", "score", "same"]].itertuples(index=False)
        ],
        "neighbours": _neighbours(standing, members),
    }


def _neighbours(standing: Standing, members: np.ndarray) -> list[Json]:
    """The other entities that came closest to this one."""
    scores = standing.findings.scores
    pairs = scores[touching(scores, members)]
    left, right = ends(pairs)
    outside = pairs.assign(record=np.where(members[left], right, left))[members[left] != members[right]]
    best = outside.assign(group=standing.groups[outside["record"]]).sort_values("score", ascending=False, kind="stable")
    best = best.drop_duplicates("group").head(_NEIGHBOURS_LISTED)
    return [
        outline(standing, record) | {"score": score}
        for record, score in zip(best["record"], best["score"], strict=True)
    ]
