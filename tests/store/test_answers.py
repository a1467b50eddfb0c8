from concurrent.futures import ThreadPoolExecutor

import pytest

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.answers import Answer, Answers


def answer(left_id, label="same"):
    return Answer(left_source="a", left_id=left_id, right_source="b", right_id="1", label=label)


def test_answers_come_back_exactly_and_can_be_withdrawn_and_restored(tmp_path):
    given = [answer("=007\n\u2028"), answer("2"), answer("2", "different")]
    Answers(tmp_path).add(given)
    assert Answers(tmp_path).read() == given
    Answers(tmp_path).withdraw(given[2:])
    assert Answers(tmp_path).read() == given[:2]
    Answers(tmp_path).rename_source("a", "c")
    Answers(tmp_path).put_last(Answers(tmp_path).history()[2:])
    assert [(kept.left_source, kept.label) for kept in Answers(tmp_path).read()] == [("c", a.label) for a in given]
    assert len(Answers(tmp_path).history()) == 3


def test_answers_given_at_once_are_all_kept(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: Answers(tmp_path).add([answer(str(number))]), range(20)))
    assert sorted(int(kept.left_id) for kept in Answers(tmp_path).read()) == list(range(20))


def test_a_damaged_line_is_named_and_never_overwritten(tmp_path):
    answers = Answers(tmp_path)
    answers.add([answer("1")])
    damaged = answers.path.read_text() + "{oops\n"
    answers.path.write_text(damaged)
    with pytest.raises(PipelineError, match="line 2: not an answer"):
        answers.add([answer("2")])
    assert answers.path.read_text() == damaged
