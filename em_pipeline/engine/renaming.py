"""Giving a source another name, with its records, partitions, answers and entity ids.

Several files change, so a note marks the rename as under way. Each step can be repeated, and no run starts until the
note is gone.
"""

import json
import shlex
from pathlib import Path

from em_pipeline.config.loading import FILE_NAME, load_config
from em_pipeline.config.renaming import with_source_renamed
from em_pipeline.core.errors import PipelineError, suggestion
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.files import keep_only, locked, remove, replace_file


def check_no_rename_under_way(project: ProjectFolder, but: list[str] | None = None) -> None:
    if (note := project.rename_note).exists() and (names := json.loads(note.read_bytes())) != but:
        raise PipelineError(f"A rename was cut short. Finish it with `em-pipeline rename-source {shlex.join(names)}`.")


def rename_source(project: ProjectFolder, old: str, new: str) -> None:
    """pipeline.yaml may have either name."""
    with project.store.lock(), locked(project.ledger.folder / "inbox.lock"):
        check_no_rename_under_way(project, but=[old, new])
        project.config = load_config(project.folder)
        if not project.rename_note.exists():
            _check_names(project, old, new)
        settings = with_source_renamed(project.folder, old, new)
        project.store.prepare()
        replace_file(project.rename_note, json.dumps([old, new]))
        project.store.save()
        keep_only(project.cache.folder, [])  # its models know the source by name
        _rename_in_store(project, old, new)
        project.ledger.rename_source(old, new)
        project.ledger.shorten(project.published().manifest.log)
        project.answers.rename_source(old, new)
        project.audits.rename_source(old, new)
        if (inbox := project.folder / "inbox" / old).is_dir():
            _move_files(inbox, inbox.with_name(new))
        if bucket := project.inbox_bucket():
            _move_objects(bucket, old, new)
        replace_file(project.folder / FILE_NAME, settings)
        remove(project.rename_note)


def _check_names(project: ProjectFolder, old: str, new: str) -> None:
    log, configured = project.published().manifest.log, project.config.sources
    if old not in log.snapshots:
        hint = suggestion(old, log.snapshots) or f" They are: {', '.join(log.snapshots)}."
        raise PipelineError(f"The results have no source {old!r}.{hint}")
    if new in {segment.source for segment in log.segments} or {old, new} <= configured.keys():
        raise PipelineError(f"The project already has a source {new!r}. Choose another name.")
    if not {old, new} & configured.keys():
        raise PipelineError(f"pipeline.yaml has neither {old!r} nor {new!r} under `sources`.")


def _rename_in_store(project: ProjectFolder, old: str, new: str) -> None:
    published = project.published()
    manifest = published.manifest
    if old in manifest.log.snapshots:
        entity_ids = published.entity_ids().replace({"source": {old: new}})
        changes = {
            "log": published.log.with_source_renamed(old, new).index,
            "entity_ids": [project.store.data.write(entity_ids)],
            "stages": {f"raw/{new}" if name == f"raw/{old}" else name: kept for name, kept in manifest.stages.items()},
        }
        project.store.commit(manifest.model_copy(update=changes))


def _move_files(folder: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for file in folder.iterdir():
        if (target / file.name).exists():
            raise PipelineError(f"{folder} and {target} both hold {file.name}. Rename one, and try again.")
        file.rename(target / file.name)
    folder.rmdir()


def _move_objects(inbox: Bucket, old: str, new: str) -> None:
    taken = {listed.name: listed.tag for listed in inbox.contents(new)}
    for listed in inbox.contents(old):
        target = new + listed.name.removeprefix(old)
        if taken.get(target, listed.tag) != listed.tag:  # an equal one is from a move that was cut short
            raise PipelineError(f"{inbox.address} holds both {listed.name} and {target}. Rename one, and try again.")
        if listed.size:
            inbox.move(listed.name, target)
