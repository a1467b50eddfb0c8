"""Requests' JSON. It is read as a partition's is, so that a number keeps its digits and a record its meaning."""

import json
from typing import Any, TypeVar

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.json_shapes import flattened
from em_pipeline.reading.json_text import DECODER, SURROGATE
from em_pipeline.reading.values import value_text

LONGEST_BODY = 256 * 1024  # bytes
DEEPEST = 20  # objects and arrays within each other
Model = TypeVar("Model", bound=BaseModel)


def json_object(text: bytes | str, what: str = "The body") -> dict[str, Any]:
    """Its numbers are text."""
    try:
        content = DECODER.decode(text if isinstance(text, str) else text.decode("utf-8-sig"))
        _check(content, what, DEEPEST)
    except UnicodeDecodeError:
        raise PipelineError(f"{what} is not UTF-8.") from None
    except json.JSONDecodeError as error:
        raise PipelineError(f"{what} is not JSON: see character {error.pos + 1}.") from None
    except RecursionError:
        raise PipelineError(f"{what} is nested more than {DEEPEST} deep.") from None
    if not isinstance(content, dict):
        raise PipelineError(f"{what} must be a JSON object.")
    return content


def parsed(model: type[Model], text: bytes | str, what: str = "The body") -> Model:
    try:
        return model.model_validate(json_object(text, what))
    except ValidationError as error:
        raise RequestValidationError([one | {"loc": ("body", *one["loc"])} for one in error.errors()]) from None


def record_in(content: dict[str, Any]) -> dict[str, str]:
    """A nested object gives columns like `address.city`."""
    cells = [(name, value_text(value)) for name, value in flattened(content)]
    if len(record := dict(cells)) < len(cells):
        raise PipelineError("Two keys of the record give the same column.")
    return record


def _check(value: Any, what: str, depth_left: int) -> None:
    if isinstance(value, str) and SURROGATE.search(value):
        raise PipelineError(f"{what} has an escape, such as \\ud83d, that is only half of a character.")
    if isinstance(value, dict | list):
        if not depth_left:
            raise RecursionError
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(part, what, depth_left - 1)
