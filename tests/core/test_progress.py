import logging
from itertools import count
from types import SimpleNamespace

from em_pipeline.core import progress


def test_a_long_step_logs_the_time_left_now_and_then(monkeypatch):
    lines, clock = [], count(step=20)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(logging.getLogger(progress.__name__), "info", lambda text, *parts: lines.append(text % parts))
    assert list(progress.progress("abcdef", "Searching", 6)) == list("abcdef")
    assert lines == ["Searching: 33%, about 01:20 left", "Searching: 66%, about 00:40 left"]
