"""How things stand: the last results, and the entities that they become under today's answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Positions, distinct, keys_of
from em_pipeline.entities.ids import assign_ids
from em_pipeline.entities.linking import Linkage
from em_pipeline.explaining.findings import Findings
from em_pipeline.review.questions import Said
from em_pipeline.store.answers import Answer
from em_pipeline.store.manifest import Manifest


@dataclass(frozen=True)
class Standing:
    findings: Findings
    manifest: Manifest
    history: list[Answer]  # the withdrawn ones too

    @cached_property
    def answers(self) -> list[Answer]:
        return [answer for answer in self.history if not answer.withdrawn]

    @cached_property
    def said(self) -> Said:
        return Said.of(self.findings, self.answers)

    @cached_property
    def waiting(self) -> Positions:
        """The keys of the pairs whose label output/ does not have yet."""
        waiting, labels = keys_of(self.said.waiting), self.findings.labels
        published = self.manifest.stages["labels"].facts
        if (published["rows"], published["matches"]) == (len(labels), labels["same"].sum()):
            return waiting
        # The findings were rebuilt for a lost or outdated cache, and so have answers that were never published.
        decided = (answer for answer in self.history if answer.label != "unsure")
        newer = [answer for answer in decided if (answer.withdrawn or answer.time).astimezone() > self.manifest.time]
        return distinct(np.append(waiting, keys_of(self.findings.answered(newer))))

    @cached_property
    def _linkage(self) -> Linkage:
        return self._linked(self.said.labels)

    @property
    def matches(self) -> pd.DataFrame:
        return self.findings.matches if self.said.waiting.empty else self._linkage.matches

    @property
    def groups(self) -> Positions:
        return self.findings.groups if self.said.waiting.empty else self._linkage.groups

    @cached_property
    def entity_ids(self) -> Positions:
        """Each record's, as a run would hand them out for these groups."""
        keys, published = self.findings.records.keys, self.findings.entity_ids
        if self.said.waiting.empty:
            return published
        now, before = keys.assign(group=self.groups), keys.assign(entity_id=published)
        return assign_ids(now, before, self.manifest.next_entity_id).entity_ids

    @cached_property
    def sizes(self) -> Positions:
        """Of each record's entity."""
        return np.bincount(self.groups)[self.groups]

    @cached_property
    def is_changed(self) -> np.ndarray:
        """Whether each record's entity has other members than in the last results."""
        moved = self.entity_ids != self.findings.entity_ids
        return np.isin(self.entity_ids, np.append(self.entity_ids[moved], self.findings.entity_ids[moved]))

    def groups_with(self, news: pd.DataFrame) -> Positions:
        return self._linked(newest(self.said.labels, news.assign(chosen=True))).groups

    def _linked(self, labels: pd.DataFrame) -> Linkage:
        findings = self.findings
        unscored = labels.loc[~np.isin(keys_of(labels), keys_of(findings.scores)), ["left", "right"]]
        scores = pd.concat([findings.scores, unscored.assign(score=0.0, found=False)], ignore_index=True)
        return findings.link(findings.serialized, scores, findings.threshold.value, labels)


def newest(*labels: pd.DataFrame) -> pd.DataFrame:
    """The last label on each pair."""
    known = pd.concat(labels, ignore_index=True)
    return known[~pd.Index(keys_of(known)).duplicated(keep="last")]
