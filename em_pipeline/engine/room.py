"""Whether a run fits in its memory and on its disk, asked before the work that would find out."""

import shutil
from pathlib import Path

from em_pipeline.core.cluster import Cluster
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.memory import memory_of_the_machine
from em_pipeline.core.workplace import Workplace
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.records.schema import Schema
from em_pipeline.records.table import Records

# What segments cannot shrink. Each is under what was measured, so that no run that fits is refused.
_MEMORY_OF_THE_LIBRARIES = 300_000_000
_MEMORY_OF_A_RECORD = 500
_MEMORY_OF_A_BYTE_AT_WORK, _MOST_MEMORY_AT_WORK = 3, 400_000_000  # for the segments and shards under way
_MEMORY_OF_A_BYTE_READ = 4
_DISK_OF_A_RECORD = 800
_DISK_OF_A_BYTE_GIVEN = 2
_DISK_OF_A_BYTE_COMPARED = 6
_GIGABYTE = 1e9


def workplace_of(project: ProjectFolder, cluster: Cluster | None = None) -> Workplace:
    return Workplace.within(_allowed_memory(project), cluster, project.cache.folder)


def _allowed_memory(project: ProjectFolder) -> int:
    return min(filter(None, [project.config.memory, memory_of_the_machine()]))


def require_room_to_read(project: ProjectFolder, files: list[Path]) -> None:
    for file in files:
        _require_memory(project, _MEMORY_OF_A_BYTE_READ * file.stat().st_size, f"Reading {file.name}")


def require_room_to_match(project: ProjectFolder, records: Records, schema: Schema) -> None:
    given = sum(int(table.memory_usage().sum()) for table in records.tables.values())
    compared = sum(
        int(table[schema.columns_of(source)].memory_usage(index=False).sum())
        for source, table in records.tables.items()
    )
    work = f"Matching {len(records):,} records"
    at_work = min(_MEMORY_OF_A_BYTE_AT_WORK * compared, _MOST_MEMORY_AT_WORK)
    _require_memory(project, at_work + max(_MEMORY_OF_A_RECORD * len(records), given + compared), work)
    needed = _DISK_OF_A_RECORD * len(records) + _DISK_OF_A_BYTE_GIVEN * given + _DISK_OF_A_BYTE_COMPARED * compared
    free = shutil.disk_usage(project.folder).free
    if needed > free:
        raise PipelineError(
            f"{work} needs at least {_in_gigabytes(needed)} of disk, and {project.folder} has {_in_gigabytes(free)} "
            "free. Free some, or move the project to a larger disk."
        )


def _require_memory(project: ProjectFolder, needed: int, work: str) -> None:
    if (needed := needed + _MEMORY_OF_THE_LIBRARIES) > (allowed := _allowed_memory(project)):
        is_set = allowed == project.config.memory
        limit = "`memory` in pipeline.yaml allows" if is_set else "this machine or its container has"
        raise PipelineError(
            f"{work} needs at least {_in_gigabytes(needed)} of memory, and {limit} {_in_gigabytes(allowed)}. Give it "
            "more, or divide the records among projects by something that matches always share."
        )


def _in_gigabytes(size: int) -> str:
    return f"{size / _GIGABYTE:,.2f} GB"
