"""Matching frames: a project in a temporary folder, run through the same assets as any other."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from em_pipeline.api.project import Project
from em_pipeline.config.loading import parse_config
from em_pipeline.config.writing import write_config
from em_pipeline.core.errors import PipelineError
from em_pipeline.quality.checks import id_advice
from em_pipeline.reading.frames import Frame, read_frame
from em_pipeline.reporting.summary import SUMMARY_FILE

_TABLES = ("matches", "entities", "golden", "golden_sources", "conflicts", "possible_matches")


@dataclass(frozen=True)
class Results:
    """The tables that a project has in output/."""

    matches: pd.DataFrame
    entities: pd.DataFrame
    golden: pd.DataFrame
    conflicts: pd.DataFrame
    records: dict[str, pd.DataFrame]  # by source
    warnings: list[str]
    golden_sources: pd.DataFrame
    possible_matches: pd.DataFrame
    best_matches: pd.DataFrame | None  # with a `reference`
    summary: dict[str, Any]  # summary.json


def match(
    *frames: Frame | Mapping[str, Frame],
    labels: Frame | None = None,
    id: str | Mapping[str, str] | None = None,
    golden: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Results:
    """Deduplicates one frame, or links several. They may be pandas, polars or pyarrow tables; the results are pandas.

    The sources are named table1, table2 and so on, unless the frames come in a dict. `id` names the id column, for all
    sources or for each. `golden` is that section of pipeline.yaml, and `settings` are the keys of `matching`.
    """
    tables = _named(frames)
    ids = dict(id) if isinstance(id, Mapping) else dict.fromkeys(tables, id)
    if unknown := sorted(ids.keys() - tables.keys()):
        raise PipelineError(f"`id` names the source {unknown[0]!r}. The sources are: {', '.join(tables)}.")
    sections = {"sources": dict.fromkeys(tables, ""), "matching": settings, "golden": golden or {}}
    merging = parse_config(sections, "match()").golden.model_dump(exclude_unset=True)
    with tempfile.TemporaryDirectory(prefix="em-pipeline-") as name:
        folder = Path(name).resolve()
        (folder / "sources").mkdir()
        files = [_saved(table, folder / "sources" / f"{source}.parquet") for source, table in tables.items()]
        label_files = [] if labels is None else [_saved(labels, folder / "labels.parquet")]
        write_config(folder, files, [ids.get(source) for source in tables], label_files, settings, golden=merging)
        try:
            with id_advice("with `id`"):
                summary = Project(folder).run()
        except PipelineError as error:
            raise PipelineError(_without(folder, str(error))) from None
        published, warnings = summary.published, [_without(folder, warning) for warning in summary.warnings]
        return Results(
            **{name: published.table(name) for name in _TABLES},
            best_matches=published.table("best_matches") if settings.get("reference") else None,
            records={source: published.table(f"records/{source}") for source in tables},
            warnings=warnings,
            summary=json.loads((published.folder / SUMMARY_FILE).read_bytes()) | {"warnings": warnings},
        )


def _named(frames: tuple[Any, ...]) -> dict[str, Frame]:
    if len(frames) == 1 and isinstance(frames[0], Mapping):
        tables = dict(frames[0])
    else:
        tables = {f"table{number}": frame for number, frame in enumerate(frames, start=1)}
    if not tables or not all(isinstance(table, Frame) for table in tables.values()):
        raise PipelineError(
            "match() takes one or more pandas DataFrames, polars DataFrames or pyarrow Tables, or one dict of them by "
            "name. Collect a lazy frame first."
        )
    return tables


def _saved(frame: Frame, path: Path) -> Path:
    read_frame(frame, path.stem).to_parquet(path, index=False)
    return path


def _without(folder: Path, message: str) -> str:
    """The caller knows frames by name, and nothing of the files that stood for them."""
    return message.replace(f"{folder / 'sources'}/", "").replace(f"{folder}/", "").replace(".parquet", "")
