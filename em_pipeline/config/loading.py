"""Reading pipeline.yaml. A mistake is reported by its key and never with its value, which may be a password."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from em_pipeline.config.model import Config
from em_pipeline.core.errors import PipelineError, suggestion

FILE_NAME = "pipeline.yaml"


def load_config(folder: Path) -> Config:
    return parse_config(read_yaml(folder / FILE_NAME), str(folder / FILE_NAME))


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise PipelineError(
            f"There is no {FILE_NAME} in {path.parent}. Name the project's folder with --project, or create a project "
            "with `em-pipeline match FILE... --project DIR`."
        )
    try:
        content = YAML(typ="safe", pure=True).load(path)
    except MarkedYAMLError as error:
        problem = "this key is given twice" if isinstance(error, DuplicateKeyError) else error.problem
        raise PipelineError(f"{path}, line {error.problem_mark.line + 1}: not valid YAML: {problem}.") from None
    except YAMLError:
        raise PipelineError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    if not isinstance(content, dict):
        raise PipelineError(f"{path} should hold keys and values, beginning with `sources:`.")
    return {key: value for key, value in content.items() if value is not None}  # a section may be left empty


def parse_config(content: dict[str, Any], where: str) -> Config:
    try:
        return Config.model_validate(content)
    except ValidationError as error:
        raise PipelineError("\n".join(f"{where}: {_describe(problem)}" for problem in error.errors())) from None


def _describe(problem: ErrorDetails) -> str:
    *parents, last = (str(part) for part in problem["loc"] if part != "[key]")
    key = ".".join([*parents, last])
    if problem["type"] == "missing":
        return f"`{key}` is missing."
    if problem["type"] != "extra_forbidden":
        return f"`{key}`: {problem['msg'].removeprefix('Value error, ')}."
    known = _keys_of(Config, parents)
    hint = suggestion(last, known) or "".join(_belongs_elsewhere(last)) or f" The keys here are {', '.join(known)}."
    return f"`{key}` is not a known key.{hint}"


def _belongs_elsewhere(key: str) -> Iterator[str]:
    for section in Config.model_fields:
        if key in _keys_of(Config, [section]):
            yield f" It belongs under `{section}`."
            return


def _keys_of(kind: Any, path: list[str]) -> list[str]:
    """The keys allowed at `path`, found by walking down the type annotations."""
    if get_origin(kind) in (dict, list):
        return _keys_of(get_args(kind)[-1], path[1:]) if path else []
    if get_args(kind):
        return [key for option in get_args(kind) for key in _keys_of(option, path)]
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return []
    fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    return _keys_of(fields.get(path[0]), path[1:]) if path else list(fields)
