"""One run's results about some or all of the records, gathered in memory for review, explanations and the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from em_pipeline.config.matching import KindName, MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import Positions, ends, keys_of, pair_keys, places
from em_pipeline.entities.clustering import components
from em_pipeline.entities.linking import Link
from em_pipeline.entities.rules import Agreement, Rules
from em_pipeline.reading.columns import distinct_names
from em_pipeline.records.frequencies import Frequencies
from em_pipeline.records.serialized import Serialized
from em_pipeline.records.table import Records
from em_pipeline.scoring.scorer import Scorer
from em_pipeline.store.answers import Answer
from em_pipeline.thresholds.tuning import Threshold


class Key(NamedTuple):
    source: str
    id: str

    def __str__(self) -> str:
        return f"{self.source}:{self.id}"


class Attribute(NamedTuple):
    """A field of the schema, or a column that matching ignores, which has no kind."""

    name: str
    kind: KindName | None
    columns: dict[str, list[str]]  # by source
    parts: list[int]  # by number

    def joined(self, source: str, record: Mapping[str, str]) -> str:
        cells = (record[column] for column in self.columns.get(source, []))
        return (" " if self.kind == "person" else ", ").join(filter(None, cells))


@dataclass(frozen=True)
class Findings:
    records: Records
    serialized: Serialized
    labels: pd.DataFrame
    was_found: Callable[[int, int], bool]  # whether search made a candidate of the pair
    scorer: Scorer
    scores: pd.DataFrame
    threshold: Threshold
    rules: Rules
    frequencies: Frequencies  # of the whole project
    embed: Callable[[Serialized], np.ndarray]
    link: Link  # under these rules
    matches: pd.DataFrame
    conflicts: pd.DataFrame
    groups: Positions
    entity_ids: Positions
    settings: MatchingSettings

    @cached_property
    def attributes(self) -> list[Attribute]:
        """The schema's fields, and then the ignored columns."""
        schema = self.serialized.schema
        fields = [Attribute(field.name, field.kind, field.columns, schema.parts_of(field)) for field in schema.fields]
        used = {(source, name) for field in fields for source, names in field.columns.items() for name in names}
        ignored: dict[str, dict[str, list[str]]] = {}
        for source, table in self.records.tables.items():
            for column in table.columns:
                if (source, column) not in used:
                    ignored.setdefault(column, {})[source] = [column]
        names = distinct_names(list(ignored), reserved=[field.name for field in fields])
        return fields + [Attribute(name, None, of, []) for name, of in zip(names, ignored.values(), strict=True)]

    @property
    def agreements(self) -> list[Agreement]:
        return self._all_rules.agreements

    @cached_property
    def _all_rules(self) -> Rules:
        return self.rules.with_sources(self.serialized, self.settings)

    @cached_property
    def _same_if_keys(self) -> Positions:
        return keys_of(self.rules.same)

    def same_if(self, one: int, other: int) -> str | None:
        """The rule by which the two records are one entity, if there is one."""
        (row,) = places(self._same_if_keys, pair_keys(np.array([one]), np.array([other])))
        return self.rules.same["reason"].iloc[row] if row >= 0 else None

    def are_decided_by_rules(self, pairs: pd.DataFrame) -> np.ndarray:
        """Whether a chain of `same_if` joins each pair, or a rule parts it, whatever the scores are."""
        one, other = ends(self.rules.same)
        is_obeyed = self.groups[one] == self.groups[other]
        joined = components(len(self.groups), one[is_obeyed], other[is_obeyed])
        left, right = ends(pairs)
        are_parted = self._all_rules.forbidding(joined, left, right) != ""
        return (joined[left] == joined[right]) | are_parted

    def key(self, position: int) -> Key:
        source, row = self._place(position)
        return Key(source, self.records.tables[source].index[row])

    def values(self, position: int) -> list[str]:
        """The record as the user gave it, a value an attribute."""
        source, row = self._place(position)
        table = self.records.tables[source]
        given = dict(zip(table.columns, table.iloc[row].tolist(), strict=True))
        return [attribute.joined(source, given) for attribute in self.attributes]

    def read(self, attribute: Attribute, position: int) -> list[str]:
        """What each of the attribute's parts was read as."""
        return [self.serialized.values(part)[position].as_py() for part in attribute.parts]

    def position(self, key: Key) -> int:
        if key.source not in self.records.tables:
            raise PipelineError(
                f"There is no source {key.source!r}. The sources are: {', '.join(self.records.sources)}."
            )
        position = int(self.records.positions(pd.Series([key.source]), pd.Series([key.id], dtype="str"))[0])
        if position < 0:
            raise PipelineError(f"The source {key.source} has no record with the id {key.id!r} in the last results.")
        return position

    def answered(self, answers: Sequence[Answer]) -> pd.DataFrame:
        """The answers on current records, oldest first, as left, right and label."""
        said = pd.DataFrame([vars(answer) for answer in answers], columns=list(Answer.model_fields))
        sides = [self.records.positions(said[f"{s}_source"], said[f"{s}_id"].astype("str")) for s in ("left", "right")]
        pairs = pd.DataFrame({"left": np.minimum(*sides), "right": np.maximum(*sides), "label": said["label"]})
        return pairs[(pairs["left"] >= 0) & (pairs["left"] != pairs["right"])]

    def labels_with(self, answered: pd.DataFrame) -> pd.DataFrame:
        """The labels that the next run will have, oldest first."""
        decided = answered[answered["label"] != "unsure"]
        news = decided[["left", "right"]].assign(same=decided["label"] == "same", chosen=True)
        known = pd.concat([self.labels[~self.labels["chosen"]], news], ignore_index=True)
        return known[~pd.Index(keys_of(known)).duplicated(keep="last")]

    def _place(self, position: int) -> tuple[str, int]:
        number = int(np.searchsorted(self.records.starts, position, side="right")) - 1
        return self.records.sources[number], int(position - self.records.starts[number])


def among(pairs: pd.DataFrame, members: np.ndarray) -> pd.DataFrame:
    """The pairs whose records are both in the mask."""
    left, right = ends(pairs)
    return pairs[members[left] & members[right]]
