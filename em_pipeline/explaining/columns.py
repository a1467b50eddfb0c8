"""What each column says about a pair, in words."""

from dataclasses import dataclass

import numpy as np

from em_pipeline.explaining.findings import Findings
from em_pipeline.scoring.comparison import Comparer, Level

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


@dataclass(frozen=True)
class ColumnEvidence:
    name: str
    left: str
    right: str
    likeness: str
    # The log of how much likelier this likeness is in a match than in a random pair. None if nothing weighs it.
    weight: float | None

    @property
    def verdict(self) -> str:
        if self.weight is None:
            return self.likeness
        for least, phrase in _STRENGTHS:
            if abs(self.weight) >= least:
                return f"{self.likeness}, which speaks {phrase.format('for' if self.weight > 0 else 'against')} a match"
        return f"{self.likeness}, which says little"


def column_evidence(findings: Findings, comparer: Comparer, left: int, right: int) -> list[ColumnEvidence]:
    """From the strongest for to the strongest against, and then the columns that have no weight."""
    compared = comparer.compare(np.array([left]), np.array([right]))
    levels = dict(zip(comparer.compared_fields, compared["levels"][0].tolist(), strict=True))
    weights = {}
    if adaptations := findings.scorer.adaptations:
        weights = dict(zip(levels, adaptations[-1].weights.by_field(compared)[0].tolist(), strict=True))
    columns = []
    both = zip(findings.attributes, findings.values(left), findings.values(right), strict=True)
    for number, (attribute, one, other) in enumerate(both):
        if not (one or other):
            continue
        level = levels.get(number)
        if level is None:
            likeness = "in one source only, so its words count with the whole record" if attribute.kind else "ignored"
        else:
            likeness = _LIKENESS[level]
        columns.append(ColumnEvidence(attribute.name, one, other, likeness, weights.get(number) if level else None))
    return sorted(columns, key=lambda column: (column.weight is None, -(column.weight or 0)))
