"""Renaming a source wherever pipeline.yaml names it, with the file's comments and order kept."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from em_pipeline.config.loading import FILE_NAME, parse_config


def with_source_renamed(folder: Path, old: str, new: str) -> str:
    """The file's new text. Raises PipelineError if that would not be valid."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    content = yaml.load(folder / FILE_NAME)
    for by_source in _mappings_by_source(content):
        if old in by_source:
            comment = by_source.ca.items.pop(old, None)
            by_source.insert(list(by_source).index(old), new, by_source.pop(old))
            if comment:
                by_source.ca.items[new] = comment
    preferred, ignored = _section(content, "golden", "preferred_sources"), _section(content, "matching", "ignore")
    for place, source in enumerate(preferred):
        preferred[place] = new if source == old else source
    for place, column in enumerate(ignored):
        ignored[place] = new + column.removeprefix(old) if column.startswith(f"{old}.") else column
    if _section(content, "matching", "reference") == old:
        content["matching"]["reference"] = new
    parse_config({key: value for key, value in content.items() if value is not None}, f"The name {new!r}")
    text = io.StringIO()
    yaml.dump(content, text)
    return text.getvalue()


def _mappings_by_source(content: Any) -> Iterator[Any]:
    yield content["sources"]
    yield _section(content, "matching", "duplicates")
    yield _section(content, "kafka", "topics")
    for field in _section(content, "matching", "fields").values():
        yield _section(field, "columns")


def _section(content: Any, *path: str) -> Any:
    for key in path:
        content = content.get(key) or {}
    return content
