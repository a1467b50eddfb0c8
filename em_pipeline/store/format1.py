"""Reading a store of format 1, in order to migrate it.

It had store/log/, and store/generations/<n>/ with manifest.json, entity_ids.parquet, changes.parquet and output/.
The link store/current named the current generation. The ledger, the archive and the answers need no change.
"""

import json
from pathlib import Path

import pandas as pd

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.data_files import DataFiles, Part
from em_pipeline.store.files import file_sizes, flush, link_files, remove
from em_pipeline.store.manifest import Manifest
from em_pipeline.store.output_folder import OutputFolder

FOLDERS = ("current", "log", "generations")


def has_remains(store: Path) -> bool:
    return (store / FOLDERS[-1]).exists()


def remove_remains(store: Path) -> None:
    for name in FOLDERS:
        remove(store / name)


def converted(store: Path, data: DataFiles, results: OutputFolder) -> Manifest | None:
    """The current generation, with its files in their new places. None if nothing was ever published."""
    if (folder := _current_generation(store)) is None:
        return None
    reading = folder / "manifest.json"
    try:
        old = json.loads(reading.read_bytes())
        tables: dict[str, list[Part]] = {}
        for name in ("entity_ids", "changes"):
            reading = folder / f"{name}.parquet"
            tables[name] = [data.write(pd.read_parquet(reading))]
        for segment in old["log"]["segments"]:
            reading = store / "log" / segment["file"]
            segment["rows"] = DataFiles(store / "log").read(segment["file"], ["sequence"]).num_rows
            link_files(store / "log", data.folder, [segment["file"]])
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise PipelineError(f"{reading} is missing or damaged. Restore {store} from a backup.") from None
    flush(data.folder)
    shown = folder / "output"
    output = results.write(old["generation"], lambda new: link_files(shown, new, file_sizes(shown)), previous=None)
    return Manifest.model_validate(old | tables | {"output": {"folder": output.folder, "files": old["files"]}})


def _current_generation(store: Path) -> Path | None:
    """In a copy that lost the link it is the newest generation, which got its number only once it was whole."""
    current = store / "current"
    if current.is_symlink() or (current / "manifest.json").exists():
        return current
    numbers = [int(path.name) for path in store.glob("generations/*") if path.name.isdigit()]
    return store / "generations" / str(max(numbers)) if numbers else None
