"""What the rules say about some records: which pairs are one entity, and which values an entity must not mix."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.pairs import Positions, from_keys, pair_keys, row_dots
from em_pipeline.core.sparse import rows_of
from em_pipeline.entities.rulebook import Rulebook
from em_pipeline.records.serialized import Serialized

REFERENCE, DUPLICATES = "reference", "duplicates"
NO_PAIRS = from_keys(np.empty(0, np.int64)).assign(reason=pd.Series(dtype="str"))


class Agreement(NamedTuple):
    """Values that an entity must not mix: one clause of `must_agree`, or the records of a source without duplicates."""

    reason: str
    held: csr_array  # a row a record, or a group of them, and a column a value

    @classmethod
    def of(cls, reason: str, records: Positions, values: np.ndarray, count: int) -> Self:
        """Of so many records, these hold these values."""
        columns, known = pd.factorize(values)
        entries = np.ones(len(columns), np.float32), (records, columns)
        return cls(reason, csr_array(entries, shape=(count, len(known))))

    @property
    def is_filled(self) -> NDArray[np.bool_]:
        return np.diff(self.held.indptr) > 0

    def by_group(self, groups: Positions, count: int) -> "Agreement":
        held = self.held
        cells = groups[rows_of(held)], held.indices
        return self._replace(held=csr_array((held.data, cells), shape=(count, held.shape[1])))

    def forbids(self, one: Positions, other: Positions) -> NDArray[np.bool_]:
        """Where both rows have values, and none in common."""
        is_filled = self.is_filled
        forbidden = is_filled[one] & is_filled[other]
        forbidden[forbidden] = row_dots(self.held, one[forbidden], other[forbidden]) == 0
        return forbidden


@dataclass(frozen=True)
class Rules:
    same: pd.DataFrame  # left, right and the `same_if` rule as `reason`, in order
    agreements: list[Agreement] = field(default_factory=list)
    signatures: NDArray[np.uint64] | None = None  # equal for records that no rule can tell apart

    @classmethod
    def of(cls, book: Rulebook, values: pd.DataFrame, placeholders: NDArray[np.uint64], count: int) -> Self:
        """`values` are those of so many records, by position."""
        records, clauses, hashes = (values[name].to_numpy() for name in ("record", "clause", "value"))
        agreements = [
            Agreement.of(book.clauses[clause], records[clauses == clause], hashes[clauses == clause], count)
            for clause in range(len(book.same_if), len(book.clauses))
        ]
        signatures = np.zeros(count, np.uint64)
        np.add.at(signatures, records, hashes)
        joining = values[(clauses < len(book.same_if)) & ~np.isin(hashes, placeholders)]
        return cls(_sharing_a_value(joining, book.clauses), agreements, signatures)

    def with_sources(self, serialized: Serialized, settings: MatchingSettings) -> Self:
        """With an agreement for the reference, and for each other source that is said to have no duplicates."""
        agreements = list(self.agreements)
        for number, source in enumerate(serialized.layout.sources):
            if source == settings.reference or settings.duplicates.get(source) is False:
                records = np.flatnonzero(serialized.source_numbers == number)
                key = REFERENCE if source == settings.reference else DUPLICATES
                identities = records if key == REFERENCE else serialized.originals[records]
                agreements.append(Agreement.of(f"{key}: {source}", records, identities, len(serialized)))
        return replace(self, agreements=agreements)

    def forbidding(self, groups: Positions, left: Positions, right: Positions) -> np.ndarray:
        """For each pair of records, the first agreement that keeps their groups apart, or a blank."""
        reasons = np.full(len(left), "", object)
        for agreement in reversed(self.agreements):
            of_groups = agreement.by_group(groups, groups.max(initial=-1) + 1)
            reasons[of_groups.forbids(groups[left], groups[right])] = agreement.reason
        return reasons


NO_RULES = Rules(NO_PAIRS)


def _sharing_a_value(values: pd.DataFrame, reasons: list[str]) -> pd.DataFrame:
    """A pair that several rules join is listed under the first."""
    shared = values[values["value"].duplicated(keep=False)]
    pairs = shared.merge(shared[["record", "value"]], on="value", suffixes=("", "_other"))
    pairs = pairs[pairs["record"] < pairs["record_other"]].sort_values("clause", kind="stable")
    keys, first = np.unique(pair_keys(pairs["record"].to_numpy(), pairs["record_other"].to_numpy()), return_index=True)
    return from_keys(keys).assign(reason=pd.array(reasons, "str").take(pairs["clause"].to_numpy(int)[first]))
