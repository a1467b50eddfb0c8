"""The report as one HTML text, which fetches nothing and runs nothing.

Every run and every partition writes it, so it only counts what the stages have left, and shows a few pairs. It holds
no time and no run id, so the same input gives the same file.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from em_pipeline.comparisons.levels import Level
from em_pipeline.core.pairs import ends, label_of
from em_pipeline.explaining.differences import shortened, side_by_side
from em_pipeline.explaining.findings import Findings
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.reporting import charts
from em_pipeline.reporting.changes import Changes

PAIRS_SHOWN = 10
_ENTITIES_SHOWN = 5
_CELL_LENGTH = 120

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"WIDTH": charts.WIDTH, "HEIGHT": charts.HEIGHT}
_TEMPLATES.filters |= {"number": "{:,}".format, "percent": "{:.1%}".format, "signed": "{:+,}".format}


def render_report(findings: Findings, changes: Changes | None, warnings: list[str]) -> str:
    """`changes` is None for a project's first results."""
    scores, threshold, groups = findings.scores, findings.threshold, findings.groups
    sizes = np.bincount(groups)
    found = scores["found"].to_numpy(bool)
    left, right = ends(scores)
    return _TEMPLATES.get_template("report.html").render(
        findings=findings,
        threshold=threshold,
        warnings=warnings,
        changes=changes,
        entity_count=np.count_nonzero(sizes),
        matched_records=int(sizes[sizes > 1].sum()),
        sources=list(_sources(findings, sizes[groups] > 1)),
        columns=list(_columns(findings)),
        answers=int(findings.labels["chosen"].sum()),
        scored=int(found.sum()),
        score_chart=charts.score_chart(scores["score"].to_numpy()[found].clip(0, 1), threshold.value),
        curve_chart=charts.curve_chart(threshold) if threshold.curve else None,
        size_chart=charts.size_chart(sizes[sizes > 0]),
        largest=list(_largest(findings, sizes)),
        least_certain=_examples(findings, findings.matches, findings.matches["score"].to_numpy() < 1, lowest=True),
        nearest_misses=_examples(findings, scores, found & (groups[left] != groups[right]), lowest=False),
    )


def _sources(findings: Findings, matched: np.ndarray) -> Iterator[dict[str, Any]]:
    records = findings.records
    for source, start, end in zip(records.sources, records.starts, records.starts[1:], strict=False):
        yield {"name": source, "records": end - start, "matched": int(matched[start:end].sum())}


def _columns(findings: Findings) -> Iterator[dict[str, Any]]:
    records, serialized, adaptations = findings.records, findings.serialized, findings.scorer.adaptations
    for attribute in findings.attributes:
        has_part = {part: serialized.has_value(part) for part in attribute.parts}
        used = [part for part, has in has_part.items() if has.any()]
        filled, equal, defaults = {}, None, 0
        if attribute.kind:
            by_source = np.split(np.any(list(has_part.values()), axis=0), records.starts[1:-1])
            filled = {
                source: has.sum() / max(len(has), 1) for source, has in zip(records.sources, by_source, strict=True)
            }
            defaults = sum(map(len, serialized.schema.parts[attribute.parts[0]][0].defaults.values()))
        # How often the fullest part is equal, where both records have it, among matches and among random pairs.
        fullest = max(used, key=lambda part: has_part[part].sum(), default=None)
        if adaptations and fullest in serialized.compared_parts and len(findings.matches):
            weights, place = adaptations[-1].weights, serialized.compared_parts.index(fullest)
            equal = [np.exp(shares[place][Level.EQUAL]) for shares in (weights.log_m, weights.log_u)]
        yield {
            "name": attribute.name,
            "kind": KINDS[attribute.kind].label if attribute.kind else "ignored",
            "parts": [name for part in used if (name := serialized.schema.parts[part][1]) != WHOLE],
            "defaults": defaults,
            "columns": {source: ", ".join(names) for source, names in attribute.columns.items()},
            "filled": filled,
            "equal": equal,
        }


def _first(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the smallest values in order, ties by place, without sorting them all."""
    within = np.arange(len(values))
    if len(values) > count:
        within = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return within[np.argsort(values[within], kind="stable")[:count]]


def _largest(findings: Findings, sizes: np.ndarray) -> Iterator[dict[str, Any]]:
    for group in _first(-sizes, _ENTITIES_SHOWN):
        if sizes[group] > 1:
            record = int(np.argmax(findings.groups == group))
            values = [value for value in findings.values(record) if value]
            yield {
                "id": findings.entity_ids[record],
                "size": sizes[group],
                "first": shortened(" · ".join(values[:3]), 60),
            }


def _examples(findings: Findings, pairs: pd.DataFrame, eligible: np.ndarray, lowest: bool) -> list[dict[str, Any]]:
    """The unlabelled pairs with the lowest or the highest scores, with a cell an attribute for each record."""
    rows = np.flatnonzero(eligible)
    scores = pairs["score"].to_numpy()[rows]
    best = pairs.iloc[rows[_first(scores if lowest else -scores, PAIRS_SHOWN + len(findings.labels))]]
    best = best[np.isnan(label_of(best, findings.labels))].head(PAIRS_SHOWN)
    return [
        {
            "score": score,
            "left": str(findings.key(left)),
            "right": str(findings.key(right)),
            "rows": {row.name: row for row in side_by_side(findings, left, right, _CELL_LENGTH)},
        }
        for left, right, score in best[["left", "right", "score"]].itertuples(index=False)
    ]
