"""Kafka's messages as the lines of a partition, so that a bad message holds up no other."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from em_pipeline.engine.partition_rows import DELETED
from em_pipeline.reading.json_text import DECODER


def line_of(key: bytes | None, value: bytes | None, id_column: str | None) -> bytes:
    """A message without a value is Kafka's way to delete the record that its key names."""
    if value is not None:
        return value.replace(b"\r", b" ").replace(b"\n", b" ")
    named = _key_of(key or b"")
    if isinstance(named, dict):
        return json.dumps(named | {DELETED: True}).encode()
    if id_column and isinstance(named, str) and named.isprintable():
        return json.dumps({id_column: named, DELETED: True}).encode()
    return json.dumps(repr(key)).encode()  # no object, so it is refused


def _key_of(key: bytes) -> Any:
    """An id as it is or in JSON, or an object of columns, which Kafka Connect wraps with its schema."""
    text = key.decode(errors="surrogateescape")
    if text.lstrip().startswith(("{", '"')):
        with suppress(ValueError, RecursionError):
            named = DECODER.decode(text)
            return named["payload"] if isinstance(named, dict) and named.keys() == {"schema", "payload"} else named
    return text


def sorted_out(lines: list[bytes], are_accepted: Callable[[list[bytes]], bool]) -> tuple[list[bytes], list[bytes]]:
    """The good lines and the bad ones, found by halving whatever is refused."""
    if are_accepted(lines):
        return lines, []
    if len(lines) == 1:
        return [], lines
    middle = len(lines) // 2
    good, bad = sorted_out(lines[:middle], are_accepted)
    more_good, more_bad = sorted_out(lines[middle:], are_accepted)
    return good + more_good, bad + more_bad
