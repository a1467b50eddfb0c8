"""What each column says about a pair, in words."""

from dataclasses import dataclass

import numpy as np

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.comparisons.levels import Level
from em_pipeline.explaining.findings import Attribute, Findings
from em_pipeline.records.kinds.kind import WHOLE

_LIKENESS = {
    Level.BLANK: "blank",
    Level.ELSEWHERE: "found in another column",
    Level.DIFFERENT: "different",
    Level.BARELY_ALIKE: "barely alike",
    Level.SOMEWHAT_ALIKE: "somewhat alike",
    Level.ALIKE: "alike",
    Level.VERY_ALIKE: "very alike",
    Level.NEARLY_EQUAL: "nearly equal",
    Level.CONTAINED: "one within the other",
    Level.EQUAL: "equal",
}
# Natural logarithms of the odds: about 100, 7 and 1.6 to one.
_STRENGTHS = [(4.6, "strongly {}"), (2, "{}"), (0.5, "slightly {}")]
# Relatives are more alike than random records, so a likeness can beat chance and still be poor for a match.
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class ColumnEvidence:
    name: str
    left: str
    right: str
    likeness: str
    # The log of how much likelier this likeness is in a match than in a random pair. None if nothing weighs it.
    weight: float | None
    closer: float = 0  # the estimated share of matches that are more alike than this in the column

    @property
    def casts_doubt(self) -> bool:
        return self.weight is not None and self.weight > -_STRENGTHS[-1][0] and self.closer >= _NEARLY_ALL

    @property
    def verdict(self) -> str:
        if self.weight is None:
            return self.likeness
        if self.casts_doubt:
            return f"{self.likeness}, which casts doubt: about {min(self.closer, 0.99):.0%} of matches are more alike"
        for least, phrase in _STRENGTHS:
            if abs(self.weight) >= least:
                return f"{self.likeness}, which speaks {phrase.format('for' if self.weight > 0 else 'against')} a match"
        return f"{self.likeness}, which says little"


def _likeness(findings: Findings, attribute: Attribute, levels: dict[int, Level]) -> str:
    if not levels:
        return "in one source only, so its words count with the whole record" if attribute.kind else "ignored"
    filled = {part: level for part, level in levels.items() if level != Level.BLANK}
    if len(set(filled.values())) <= 1:
        return _LIKENESS[max(levels.values())]
    names = {part: findings.serialized.schema.parts[part][1] for part in filled}
    return ", ".join(f"{names[part]} {_LIKENESS[level]}".removeprefix(f"{WHOLE} ") for part, level in filled.items())


def column_evidence(findings: Findings, comparer: Comparer, left: int, right: int) -> list[ColumnEvidence]:
    """From the strongest for to the strongest against, and then the columns that have no weight."""
    compared = comparer.compare(np.array([left]), np.array([right]))
    levels = dict(zip(comparer.compared_parts, map(Level, compared["levels"][0].tolist()), strict=True))
    weights, closer = {}, {}
    if findings.scorer.adaptations:
        model = findings.scorer.adaptations[-1].weights
        by_part = model.by_part(compared)[0].tolist()
        for (part, reached), weight, shares in zip(levels.items(), by_part, np.exp(model.log_m), strict=True):
            if reached != Level.BLANK:
                weights[part], closer[part] = weight, float(shares[reached + 1 :].sum()) * (reached != Level.ELSEWHERE)
    columns = []
    for attribute, one, other in zip(findings.attributes, findings.values(left), findings.values(right), strict=True):
        if not (one or other):
            continue
        likeness = _likeness(findings, attribute, {part: levels[part] for part in attribute.parts if part in levels})
        weighed = [part for part in attribute.parts if part in weights]
        weight = sum(weights[part] for part in weighed) if weighed else None
        furthest = max((closer[part] for part in weighed), default=0)
        columns.append(ColumnEvidence(attribute.name, one, other, likeness, weight, furthest))
    return sorted(
        columns, key=lambda column: (column.weight is None, 0 if column.casts_doubt else -(column.weight or 0))
    )
