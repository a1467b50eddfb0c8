"""The lower part of the report: charts of all the results, and a few pairs and entities with their values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from em_pipeline.comparisons.levels import Level
from em_pipeline.core.pairs import Positions, distinct, ends
from em_pipeline.explaining.differences import shortened, side_by_side
from em_pipeline.explaining.findings import Findings
from em_pipeline.records.kinds import KINDS
from em_pipeline.records.kinds.kind import WHOLE
from em_pipeline.reporting import charts
from em_pipeline.reporting.graphs import EntityGraph
from em_pipeline.reporting.outline import GONE, Outline
from em_pipeline.reporting.report import TEMPLATES

_CELL_LENGTH = 120
_CAPTION_LENGTH, _CAPTION_VALUES = 90, 5

HasValue = Callable[[int], np.ndarray]  # for a part of the schema: by record number, whether the record has it


@dataclass(frozen=True)
class Details:
    outline: Outline

    @cached_property
    def pairs(self) -> dict[str, pd.DataFrame]:
        return {"least_certain": self.outline.least_certain(), "nearest_misses": self.outline.nearest_misses()}

    @cached_property
    def graphs(self) -> dict[str, list[EntityGraph]]:
        outline = self.outline
        return {
            name: [EntityGraph.of(id, outline.members(id), outline.links(id)) for id in entity_ids]
            for name, entity_ids in {"largest": outline.largest(), "weakest": outline.weakest()}.items()
        }

    @cached_property
    def shown(self) -> Positions:
        """The numbers of the records whose values are needed. There is one even if none is shown, for the columns."""
        paired = [end for pairs in self.pairs.values() for end in ends(pairs)]
        drawn = [node.record for graphs in self.graphs.values() for graph in graphs for node in graph.nodes]
        first = np.flatnonzero(self.outline.entity_ids != GONE)[:1]
        return distinct(np.concatenate([*paired, np.array(drawn, np.int64), first]))

    def html(self, findings: Findings, positions: dict[int, int], has_value: HasValue, together: list[str]) -> str:
        """`findings` are about the records that are `shown`, and `positions` says where in them each number is."""
        outline = self.outline
        return TEMPLATES.get_template("details.html").render(
            findings=findings,
            scored=len(outline.scores),
            answers=int(outline.labels["chosen"].sum()),
            labels=len(outline.labels),
            score_chart=charts.score_chart(outline.scores["score"].to_numpy().clip(0, 1), findings.threshold.value),
            size_chart=charts.size_chart(outline.sizes[outline.sizes > 0]),
            columns=list(_columns(outline, findings, has_value)),
            together=together,
            records={number: _record(findings, position) for number, position in positions.items()},
            **{name: _examples(findings, pairs, positions) for name, pairs in self.pairs.items()},
            **self.graphs,
        )


def _record(findings: Findings, position: int) -> dict[str, Any]:
    key, values = findings.key(position), [value for value in findings.values(position) if value]
    caption = shortened(" · ".join(values[:_CAPTION_VALUES]), _CAPTION_LENGTH)
    return {"key": str(key), "source": findings.records.sources.index(key.source), "caption": caption}


def _examples(findings: Findings, pairs: pd.DataFrame, positions: dict[int, int]) -> dict[str, Any]:
    """With the length of the longest value of each attribute that any of the pairs has."""
    examples, lengths = [], dict.fromkeys((attribute.name for attribute in findings.attributes), 0)
    for one, other, score in pairs[["left", "right", "score"]].itertuples(index=False):
        left, right = sorted([positions[one], positions[other]])
        rows = {row.name: row for row in side_by_side(findings, left, right, _CELL_LENGTH)}
        examples.append({"score": score, "left": findings.key(left), "right": findings.key(right), "rows": rows})
        for name, row in rows.items():
            lengths[name] = max(lengths[name], *(sum(len(p.text) for p in side) for side in (row.left, row.right)))
    return {"pairs": examples, "lengths": {name: length for name, length in lengths.items() if length}}


def _columns(outline: Outline, findings: Findings, has_value: HasValue) -> Iterator[dict[str, Any]]:
    serialized, adaptations = findings.serialized, findings.scorer.adaptations
    is_live = outline.entity_ids != GONE
    in_source = {source: is_live & (outline.source_numbers == n) for n, source in enumerate(outline.sources)}
    for attribute in findings.attributes:
        has_part = {part: has_value(part) & is_live for part in attribute.parts}
        used = [part for part, has in has_part.items() if has.any()]
        filled, equal, defaults = {}, None, 0
        if attribute.kind:
            has_any = np.any(list(has_part.values()), axis=0)
            filled = {source: has_any[own].sum() / max(own.sum(), 1) for source, own in in_source.items()}
            defaults = sum(map(len, serialized.schema.parts[attribute.parts[0]][0].defaults.values()))
        # How often the fullest part is equal, where both records have it, among matches and among random pairs.
        fullest = max(used, key=lambda part: has_part[part].sum(), default=None)
        if adaptations and fullest in serialized.compared_parts and len(outline.matches):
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
