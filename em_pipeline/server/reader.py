"""The one thread that reads the live project: more would only take turns at the interpreter. Lookups that arrive while
it works are then made together."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import pandas as pd

from em_pipeline.engine.live.project import LiveProject
from em_pipeline.engine.live.view import View
from em_pipeline.engine.lookup import Prospects
from em_pipeline.server.jobs import Queue, Turns

MOST_AT_ONCE = 32
Reply = TypeVar("Reply")
Tables = list[pd.DataFrame]


class Question(NamedTuple):
    record: dict[str, str]
    source: str | None
    others: Prospects  # finds the entities that are wanted beside those that the record would join


class Reader:
    def __init__(self, live: LiveProject, turns: Turns) -> None:
        self._live = live
        self._questions = Queue(self._answers, _fits, turns)
        self._thread = ThreadPoolExecutor(1, "reader")

    def stop(self) -> None:
        self._thread.shutdown()

    def read(self, work: Callable[[View], Reply]) -> Future[Reply]:
        return self._thread.submit(lambda: work(self._live.view))

    def look_up(self, question: Question) -> Future[Tables]:
        reply = self._questions.add(question)
        self._thread.submit(self._questions.do_a_batch)
        return reply

    def _answers(self, questions: list[Question]) -> list[Tables]:
        view = self._live.view
        return view.lookup.each([view.compared(one.record, one.source) for one in questions], questions[0].others)


def _fits(question: Question, batch: list[Question]) -> bool:
    return len(batch) < MOST_AT_ONCE and question.others is batch[0].others
