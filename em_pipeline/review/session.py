"""What the review page can ask for and do. Each public method takes and returns plain JSON values.

Records are named by source and id, so that a page stays right when a run publishes new results under it.
"""

from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import validate_call

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import ends, keys_of, label_of, touching
from em_pipeline.entities.linking import Linkage
from em_pipeline.explaining.differences import shortened, side_by_side
from em_pipeline.explaining.explanation import Explainer, link_reason
from em_pipeline.explaining.findings import Key, among
from em_pipeline.review import regrouping
from em_pipeline.review.learner import WINDOW
from em_pipeline.review.project import Reviewed
from em_pipeline.review.questions import Questions, Said
from em_pipeline.review.searching import Search
from em_pipeline.store.answers import Answer

Json = dict[str, Any]
Label = Literal["same", "different", "unsure"]

ACTIONS = ["question", "answer", "undo", "search", "entity", "explain", "split", "join"]
_ENTITIES_LISTED = 30
_NEIGHBOURS_LISTED = 3
_ROWS_SHOWN = 500  # of an entity's records, and of its links
_CELL_LENGTH = 300


class Session:
    def __init__(self, project: Reviewed) -> None:
        self._project = project
        self._steps: list[tuple[str, list[Answer]]] = []  # what can be undone
        self._load()

    @validate_call
    def question(self) -> Json:
        self._catch_up()
        return self._asking(self._questions.next(self._said))

    @validate_call
    def answer(self, left: Key, right: Key, label: Label) -> Json:
        pair = pd.DataFrame({"left": [self._findings.position(left)], "right": [self._findings.position(right)]})
        if left == right:
            raise PipelineError(f"{left} is given twice. Name two different records.")
        self._record("answer", pair, label)
        return self._asking(self._questions.next(self._said))

    @validate_call
    def undo(self) -> Json:
        """Takes back the last step. If that was an answer, its question is asked again."""
        if not self._steps:
            raise PipelineError("There is nothing to undo.")
        step, answers = self._steps[-1]
        self._project.answers.withdraw(answers)
        self._steps.pop()
        self._read_answers()
        pair, again = self._questions.next(self._said), self._findings.answered(answers)
        if step == "answer" and len(again):
            pair = again["left"].item(), again["right"].item()
        return self._asking(pair) | {"undone": step}

    @validate_call
    def search(self, query: str) -> Json:
        self._catch_up()
        found = self._search.find(query, self._linked().groups)
        return {"found": len(found), "entities": [self._outline(record) for record in found[:_ENTITIES_LISTED]]}

    @validate_call
    def entity(self, record: Key) -> Json:
        """The record's entity, with the answers that no run has seen yet already obeyed."""
        findings, linkage = self._findings, self._linked()
        position = findings.position(record)
        members = linkage.groups == linkage.groups[position]
        links = among(linkage.matches, members).sort_values("score", kind="stable")
        shown = links.head(_ROWS_SHOWN).assign(same=lambda pairs: label_of(pairs, self._said.labels) == 1)
        return self._outline(position) | {
            "columns": [attribute.name for attribute in findings.attributes],
            "records": [
                {"key": findings.key(member), "values": [shortened(v, _CELL_LENGTH) for v in findings.values(member)]}
                for member in np.flatnonzero(members)[:_ROWS_SHOWN]
            ],
            "link_count": len(links),
            "links": [
                {
                    "left": findings.key(left),
                    "right": findings.key(right),
                    "because": link_reason(findings, left, right, score, same),
                }
                for left, right, score, same in shown[["left", "right", "score", "same"]].itertuples(index=False)
            ],
            "neighbours": self._neighbours(members, linkage.groups),
        }

    @validate_call
    def explain(self, left: Key, right: Key) -> Json:
        return {"text": str(self._explainer.explain(left, right, self._answers))}

    @validate_call
    def split(self, records: list[Key]) -> Json:
        leaving = np.unique([self._findings.position(record) for record in records]).astype(np.int64)
        self._record("split", regrouping.split(self._linked().groups, leaving), "different")
        return self._progress()

    @validate_call
    def join(self, left: Key, right: Key) -> Json:
        one, other = self._findings.position(left), self._findings.position(right)
        pairs = regrouping.join(self._findings, self._linked().groups, self._said.labels, one, other)
        self._record("join", pairs, "same")
        return self._progress()

    def _load(self) -> None:
        self._generation = self._project.generation
        self._findings = self._project.findings()
        self._read_answers()
        self._questions = Questions(self._findings, self._said)
        self._search, self._explainer = Search(self._findings), Explainer(self._findings)

    def _catch_up(self) -> None:
        if self._project.generation != self._generation:
            self._load()
        elif self._project.answers.read() != self._answers:
            self._read_answers()

    def _read_answers(self) -> None:
        self._answers = self._project.answers.read()
        self._said = Said.of(self._findings, self._answers)
        self._linkage: Linkage | None = None

    def _record(self, step: str, pairs: pd.DataFrame, label: Label) -> None:
        keys = [(self._findings.key(left), self._findings.key(right)) for left, right in zip(*ends(pairs), strict=True)]
        answers = [
            Answer(left_source=one.source, left_id=one.id, right_source=other.source, right_id=other.id, label=label)
            for one, other in keys
        ]
        self._project.answers.add(answers)
        self._steps.append((step, answers))
        self._read_answers()

    def _linked(self) -> Linkage:
        """The last run's scores, clustered under today's answers."""
        findings, labels = self._findings, self._said.labels
        if self._said.untaught.empty and len(labels) == len(findings.labels):
            return Linkage(findings.matches, findings.groups, findings.conflicts)
        if self._linkage is None:
            unscored = labels.loc[~np.isin(keys_of(labels), keys_of(findings.scores)), ["left", "right"]]
            scores = pd.concat([findings.scores, unscored.assign(score=0.0, found=False)], ignore_index=True)
            self._linkage = findings.link(findings.serialized, scores, findings.threshold.value, labels)
        return self._linkage

    def _asking(self, pair: tuple[int, int] | None) -> Json:
        findings, question = self._findings, None
        if pair:
            rows = [asdict(row) for row in side_by_side(findings, *pair)]
            question = {"left": findings.key(pair[0]), "right": findings.key(pair[1]), "rows": rows}
        return self._progress() | {
            "question": question,
            "window": WINDOW,
            "effect": self._questions.learner.recent_effect,
            "settled": self._questions.are_settled,
            "matches": len(findings.matches),
        }

    def _progress(self) -> Json:
        same = self._said.labels.loc[self._said.labels["chosen"], "same"]
        return {
            "project": self._project.name,
            "same": int(same.sum()),
            "different": int((~same).sum()),
            "unsure": sum(answer.label == "unsure" for answer in self._answers),
            "waiting": len(self._said.untaught),
            "can_undo": bool(self._steps),
        }

    def _outline(self, record: int) -> Json:
        findings, groups = self._findings, self._linked().groups
        members = groups == groups[record]
        return {
            "key": findings.key(record),
            "entity_id": int(findings.entity_ids[record]),
            "size": int(members.sum()),
            "changed": bool((members != (findings.groups == findings.groups[record])).any()),
            "preview": [shortened(value, 80) for value in findings.values(record) if value][:4],
        }

    def _neighbours(self, members: np.ndarray, groups: np.ndarray) -> list[Json]:
        """The other entities that came closest to this one."""
        pairs = self._findings.scores[touching(self._findings.scores, members)]
        left, right = ends(pairs)
        outside = pairs.assign(record=np.where(members[left], right, left))[members[left] != members[right]]
        best = outside.assign(group=groups[outside["record"]]).sort_values("score", ascending=False, kind="stable")
        best = best.drop_duplicates("group").head(_NEIGHBOURS_LISTED)
        return [
            self._outline(record) | {"score": score}
            for record, score in zip(best["record"], best["score"], strict=True)
        ]
