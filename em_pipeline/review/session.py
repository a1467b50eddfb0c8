"""What the review page can ask for and do. Each action takes and returns plain JSON values.

Records are named by source and id, and steps by a name of their own, so that a page stays right when a run publishes
new results under it or another tab gives answers.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from uuid import uuid4

import numpy as np
import pandas as pd
from pydantic import PositiveInt, validate_call

from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import keys_of, label_of, pair_keys
from em_pipeline.explaining.differences import side_by_side
from em_pipeline.explaining.explanation import Explainer
from em_pipeline.explaining.findings import Findings, Key
from em_pipeline.review import browsing, history, regrouping
from em_pipeline.review.browsing import IN_FULL, Json
from em_pipeline.review.contradictions import contradiction
from em_pipeline.review.project import Reviewed
from em_pipeline.review.questions import QuestionSource, Said
from em_pipeline.review.running import Runner
from em_pipeline.review.searching import Search
from em_pipeline.review.standing import Standing
from em_pipeline.store.answers import Answer, Label, Regrouping

Verdict = tuple[Key, Key, Label]

_LISTED = 30
_VALUE_LENGTH = 600


class Session:
    def __init__(self, project: Reviewed, questions: QuestionSource) -> None:
        self._project, self._questions, self._answers = project, questions, questions.answers
        self._runner = Runner(project.folder)
        self._sitting = uuid4().hex
        self._load()

    @property
    def actions(self) -> dict[str, Callable[..., Json]]:
        answering: list[Callable[..., Json]] = [self.progress, self.question, self.answer]
        answering += [self.steps, self.take_back, self.restore]
        on_results: list[Callable[..., Json]] = [self.search, self.entity, self.explain]
        on_results += [self.split, self.join, self.run]
        return {action.__name__: action for action in answering + ([] if self._questions.is_blind else on_results)}

    @validate_call
    def progress(self) -> Json:
        # Asked first, so that a run which has ended has its results in this reply.
        is_running = self._runner.is_running or self._project.store.is_busy
        said = self._current().said
        same = said.labels.loc[said.labels["chosen"], "same"]
        unsure = np.setdiff1d(keys_of(said.answered), keys_of(said.labels[said.labels["chosen"]]))
        return {
            "title": self._questions.title,
            "project": self._project.name,
            "is_blind": self._questions.is_blind,
            "sitting": self._sitting,
            "generation": self._generation,
            "same": int(same.sum()),
            "different": int((~same).sum()),
            "unsure": len(unsure),
            "waiting": len(self._standing.waiting),
            "is_running": is_running,
            "run_error": self._runner.error,
        }

    @validate_call
    def question(self, shown: tuple[Key, Key] | None = None, in_full: bool = False) -> Json:
        """The `shown` pair for as long as it has no answer, and then the next."""
        progress, standing = self.progress(), self._standing
        findings, turn = standing.findings, self._questions.next(standing.findings, standing.said)
        question = None
        if pair := (shown and self._unanswered(shown)) or turn.pair:
            length = IN_FULL if in_full else _VALUE_LENGTH
            question = {
                "left": findings.key(pair[0]),
                "right": findings.key(pair[1]),
                "rows": [asdict(row) for row in side_by_side(findings, *pair, length)],
                "is_cut": any(len(value) > length for record in pair for value in findings.values(record)),
            }
        return progress | {"question": question, "note": turn.note, "is_enough": turn.is_enough}

    @validate_call
    def answer(self, left: Key, right: Key, label: Label, corrections: Sequence[Verdict] = ()) -> Json:
        """Returns the step's name and the next question, or else a contradiction, and then nothing is saved.
        `corrections` reverse the earlier labels that the reviewer has found wrong."""
        standing = self._current()
        for key in (left, right):
            standing.findings.position(key)
        if left == right:
            raise PipelineError(f"{left} is given twice. Name two different records.")
        step = uuid4().hex
        given, corrected = _as_answers([(left, right, label)], step), _as_answers(corrections, step)
        if not corrected and (opposed := self._opposed(given[0])):
            return self._refusal(given[0], opposed)
        return self._give([*given, *(other for other in corrected if set(other.keys) != {left, right})])

    @validate_call
    def steps(self, count: PositiveInt = _LISTED) -> Json:
        return history.listed(self._current(), count)

    @validate_call
    def take_back(self, step: str) -> Json:
        """Its pair is asked about again."""
        standing = self._current()
        answers = history.step_called(step, standing.history)
        if self._contradiction([other for other in standing.answers if other.step_name != step]):
            raise PipelineError(
                "Taking this back would bring back an earlier answer that later ones contradict. Change it instead."
            )
        self._answers.withdraw(answers)
        left, right = answers[0].keys
        return self.question(None if answers[0].regrouping else (Key(*left), Key(*right)))

    @validate_call
    def restore(self, step: str, corrections: Sequence[Verdict] = ()) -> Json:
        """Makes a step that was taken back or replaced the newest. Returns what `answer` does."""
        answers = history.step_called(step, self._current().history)
        return self._give([*answers, *_as_answers(corrections, step)])

    @validate_call
    def search(self, query: str, count: PositiveInt = _LISTED) -> Json:
        standing = self._current()
        found = self._search.find(query, standing)
        return {"found": len(found), "entities": [browsing.outline(standing, record) for record in found[:count]]}

    @validate_call
    def entity(self, record: Key, in_full: bool = False) -> Json:
        standing = self._current()
        return browsing.entity(standing, standing.findings.position(record), in_full)

    @validate_call
    def explain(self, left: Key, right: Key) -> Json:
        answers = self._current().answers
        return {"text": str(self._explainer.explain(left, right, answers))}

    @validate_call
    def split(self, records: list[Key]) -> Json:
        standing = self._current()
        leaving = np.unique([standing.findings.position(record) for record in records]).astype(np.int64)
        labels = regrouping.split(standing.findings, standing.groups, leaving, standing.groups_with)
        return self._regroup(labels, "split")

    @validate_call
    def join(self, left: Key, right: Key) -> Json:
        standing = self._current()
        one, other = standing.findings.position(left), standing.findings.position(right)
        labels = regrouping.join(standing.findings, standing.groups, standing.said.labels, one, other)
        return self._regroup(labels, "join")

    @validate_call
    def run(self) -> Json:
        self._runner.start()
        return self.progress()

    def _load(self) -> None:
        generation = self._project.generation  # first, so that a run which ends meanwhile is noticed next time
        findings, manifest = self._project.findings(), self._project.store.manifest()
        assert manifest
        self._standing = Standing(findings, manifest, self._answers.history())
        self._search, self._explainer = Search(findings), Explainer(findings)
        self._generation = generation

    def _current(self) -> Standing:
        if self._project.generation != self._generation:
            self._load()
        elif (answers := self._answers.history()) != self._standing.history:
            self._standing = replace(self._standing, history=answers)
        return self._standing

    def _unanswered(self, keys: tuple[Key, Key]) -> tuple[int, int] | None:
        with suppress(PipelineError):  # a record may be gone from the new results
            one, other = map(self._standing.findings.position, keys)
            if one != other and pair_keys(np.array(one), np.array(other)) not in keys_of(self._standing.said.answered):
                return one, other
        return None

    def _regroup(self, labels: pd.DataFrame, kind: Regrouping) -> Json:
        step = uuid4().hex
        self._answers.add(_as_answers(_verdicts(self._standing.findings, labels), step, kind))
        return self.progress() | {"step": step}

    def _give(self, answers: list[Answer]) -> Json:
        if claims := self._contradiction([*self._standing.answers, *answers]):
            given = keys_of(self._standing.findings.answered(answers))
            return self._refusal(answers[0], [claim[~np.isin(keys_of(claim), given)] for claim in claims])
        self._answers.put_last(answers)
        return self.question() | {"step": answers[0].step_name}

    def _contradiction(self, answers: list[Answer]) -> list[pd.DataFrame]:
        """One that these answers would bring in, in place of the present ones."""
        if self._questions.is_blind:
            return []
        findings = self._standing.findings
        return contradiction(len(findings.serialized), self._standing.said.labels, Said.of(findings, answers).labels)

    def _refusal(self, answer: Answer, earlier: list[pd.DataFrame]) -> Json:
        findings = self._standing.findings
        return {
            "subject": {"label": answer.label, "records": browsing.previewed(findings, answer.keys)},
            "contradiction": [_claim(findings, labels) for labels in earlier if len(labels)],
        }

    def _opposed(self, answer: Answer) -> list[pd.DataFrame]:
        """The opposite label on the same pair, which another tab may have given."""
        findings, labels = self._standing.findings, self._standing.said.labels
        if self._questions.is_blind or answer.label == "unsure":
            return []
        opposite = findings.answered([answer]).assign(same=answer.label != "same")
        known = labels[label_of(labels, opposite) == labels["same"].to_numpy()]
        return [known] if len(known) else []


def _as_answers(verdicts: Sequence[Verdict], step: str, kind: Regrouping | None = None) -> list[Answer]:
    return [
        Answer(
            left_source=left.source,
            left_id=left.id,
            right_source=right.source,
            right_id=right.id,
            label=label,
            step=step,
            regrouping=kind,
        )
        for left, right, label in verdicts
    ]


def _verdicts(findings: Findings, labels: pd.DataFrame) -> list[Verdict]:
    rows = labels[["left", "right", "same"]].itertuples(index=False)
    return [(findings.key(left), findings.key(right), "same" if same else "different") for left, right, same in rows]


def _claim(findings: Findings, labels: pd.DataFrame) -> Json:
    """Earlier labels that stand or fall together, with the corrections that reverse them."""
    left, right, label = _verdicts(findings, labels.head(1))[0]
    return {
        "label": label,
        "records": browsing.previewed(findings, [left, right]),
        "from_file": not labels["chosen"].iloc[0],
        "corrections": _verdicts(findings, labels.assign(same=~labels["same"])),
    }
