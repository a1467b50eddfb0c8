"""The pipeline.yaml that `em-pipeline match` writes: short, commented, and never in place of a person's edits."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from em_pipeline.config.loading import FILE_NAME, parse_config, read_yaml
from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import digest, replace_file
from em_pipeline.store.generations import Store

COMMENTS = {
    "sources": "The tables to match. Paths are relative to this folder. `id` names a source's id column.",
    "labels": "Files of pairs that are known to match or not: left_id,right_id,label.",
    "matching": "Everything here is optional, such as `precision: 0.99` or `ignore: [notes]`.",
    "schedule": "When `em-pipeline ui` runs the project.",
}
SCHEDULE = {"cron": "0 2 * * *", "timezone": "UTC"}


def write_config(
    folder: Path,
    files: Sequence[Path],
    ids: Sequence[str | None],
    labels: Sequence[Path],
    matching: Mapping[str, Any],
    accept: bool = False,
    golden: Mapping[str, Any] | None = None,
) -> None:
    """`ids` has each file's id column, and `matching` the settings that differ from the defaults."""
    published = Store(folder).manifest()
    for file in (*files, *labels):
        if not file.is_file():
            raise PipelineError(f"{file}: there is no such file.")
    sources: dict[str, Any] = {}
    for name, file, id_column in zip(source_names(files), files, ids, strict=True):
        sources[name] = {"path": _relative(file, folder)} | ({"id": id_column} if id_column else {})
    content: dict[str, Any] = {
        "sources": sources,
        "labels": [_relative(file, folder) for file in labels],
        "matching": dict(matching),
        **({"golden": dict(golden)} if golden else {}),
    }
    for key in ("encoder", "prior"):
        if key in matching and Path(matching[key]).is_dir():
            content["matching"][key] = _relative(Path(matching[key]), folder)
    parse_config(content, "The options given")

    if published and not accept and (dropped := [name for name in published.log.snapshots if name not in sources]):
        raise PipelineError(
            f"The project in {folder.resolve()} has the source {dropped[0]}, whose entity ids this command would "
            "retire. Choose another folder with --project, or add --accept."
        )

    path = folder / FILE_NAME
    if not path.exists() or _is_unedited(path):
        text = _render(content)
        replace_file(path, text + _seal(text))
    elif not _already_says(read_yaml(path), content):
        raise PipelineError(
            f"{path} has been edited, and says something else than this command. Change it and use `em-pipeline run`, "
            "or choose another folder with --project."
        )


def source_names(files: Sequence[Path]) -> list[str]:
    names = [Path(file.name.removesuffix(".gz")).stem for file in map(_without_zip, files)]
    for place, name in enumerate(names):
        if name in names[:place]:
            raise PipelineError(
                f"{files[names.index(name)]} and {files[place]} would both be the source {name!r}. Rename one, or give "
                f"them names under `sources` in a {FILE_NAME}."
            )
    return names


def _without_zip(file: Path) -> Path:
    """people.csv.zip holds people.csv."""
    return Path(file.stem) if file.suffix.lower() == ".zip" and Path(file.stem).suffix[1:].isalpha() else file


def _relative(path: Path, folder: Path) -> str:
    """Data that shares only the root with the project will not move with it, and keeps its full path."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return str(path) if os.path.commonpath([path, folder]) == path.anchor else os.path.relpath(path, folder)


def _render(content: Mapping[str, Any]) -> str:
    text = io.StringIO()
    yaml = YAML()
    yaml.width = 4096
    for key, comment in COMMENTS.items():
        text.write(f"# {comment}\n")
        yaml.dump({key: SCHEDULE if key == "schedule" else content.get(key) or None}, text)
        text.write("\n")
    if "golden" in content:
        yaml.dump({"golden": content["golden"]}, text)
    return text.getvalue().rstrip() + "\n"


def _seal(text: str) -> str:
    return f"\n# `em-pipeline match` replaces this file only until it is edited ({digest(text)[:8]}).\n"


def _is_unedited(path: Path) -> bool:
    written = path.read_text("utf-8", "replace")
    text = written[: -len(_seal(""))]
    return written == text + _seal(text)


def _already_says(existing: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return not wanted or (
            isinstance(existing, dict) and all(_already_says(existing.get(key), wanted[key]) for key in wanted)
        )
    return bool(wanted in ([], existing))
