"""The files of output/ in a bucket, under their own names, for other programs to read.

A bucket cannot replace several objects in one step. So a receipt beside them says when they all belong to one
generation, and which of the folder's objects are em-pipeline's to replace or delete.
"""

from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.bucket import Bucket, MissingError
from em_pipeline.store.files import content_digest

RECEIPT = "_published.json"  # Spark, Hive and Athena pass over such a name


class Receipt(BaseModel):
    generation: int | None  # None while the files are being replaced
    files: dict[str, str | None]  # the digest of each, where that is certain


def copy_output(bucket: Bucket, folder: Path, names: Collection[str], generation: int) -> bool:
    """Uploads the files that differ. Returns whether there was anything to do."""
    old, there = _receipt(bucket), {listed.name for listed in bucket.contents()}
    if foreign := sorted(there.intersection(names) - old.files.keys()):
        raise PipelineError(
            f"{bucket.address}/{foreign[0]} exists, and em-pipeline did not write it. Move it away, or give "
            "`outputs.path` a folder of its own."
        )
    new = Receipt(generation=generation, files={name: content_digest(folder / name) for name in names})
    changed = [name for name in names if name not in there or old.files[name] != new.files[name]]
    if new == old and not changed:
        return False
    _write(bucket, Receipt(generation=None, files=old.files | dict.fromkeys(changed)))
    for name in changed:
        bucket.write(name, folder / name)
    bucket.delete(old.files.keys() - new.files.keys())
    _write(bucket, new)
    return True


def _receipt(bucket: Bucket) -> Receipt:
    try:
        return Receipt.model_validate_json(bucket.read(RECEIPT)[0])
    except MissingError:
        return Receipt(generation=None, files={})
    except ValidationError:
        raise PipelineError(f"{bucket.address}/{RECEIPT} is damaged. Empty the folder, and run again.") from None


def _write(bucket: Bucket, receipt: Receipt) -> None:
    bucket.write(RECEIPT, receipt.model_dump_json(indent=1).encode())
