"""An audit's sample as the page's questions."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from em_pipeline.auditing.measuring import record_labels
from em_pipeline.core.errors import PipelineError
from em_pipeline.explaining.findings import Findings, Key
from em_pipeline.review.questions import Said, Turn
from em_pipeline.store.answers import Answer, Answers
from em_pipeline.store.audits import Audit, Audits


class AuditAnswers(Answers):
    """The project's answers, of which the page sees only this audit's. Each change reaches the audit too."""

    def __init__(self, answers: Answers, audits: Audits, audit: Audit) -> None:
        self._all, self._audits, self.audit = answers, audits, audit

    def history(self) -> list[Answer]:
        sampled = {pair.records for pair in self.audit.pairs}
        return [old for old in self._all.history() if old.time >= self.audit.drawn and frozenset(old.keys) in sampled]

    def put_last(self, answers: list[Answer]) -> None:
        self._all.put_last(answers)
        self._record(answers)

    def withdraw(self, answers: Iterable[Answer]) -> None:
        answers = list(answers)
        self._all.withdraw(answers)
        self._record(answers)

    def _record(self, changed: list[Answer]) -> None:
        newest = {frozenset(answer.keys): answer.label for answer in self.read()}
        labels = {frozenset(answer.keys): newest.get(frozenset(answer.keys)) for answer in changed}
        self.audit = record_labels(self._audits, self.audit, labels)


class AuditQuestions:
    """The audit's first `count` unanswered pairs. `finish` is called when all have answers, and returns what to say."""

    title = "Audit"
    is_blind = True

    def __init__(self, answers: AuditAnswers, count: int, finish: Callable[[Audit], str]) -> None:
        self.answers: Answers = answers
        self._audited, self._finish = answers, finish
        asked = answers.audit.unanswered[:count]
        self._end = answers.audit.pairs.index(asked[-1]) + 1 if asked else 0

    def next(self, findings: Findings, said: Said) -> Turn:
        waiting = [pair for pair in self._audited.audit.pairs[: self._end] if pair.label is None]
        for pair in waiting:
            with suppress(PipelineError):  # a record may be gone from newer results
                left = findings.position(Key(pair.left_source, pair.left_id))
                right = findings.position(Key(pair.right_source, pair.right_id))
                return Turn((left, right), f"Pairs left: {len(waiting):,}. Say unsure only if you cannot tell.")
        return Turn(None, self._finish(self._audited.audit), is_enough=True)
