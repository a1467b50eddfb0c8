"""The one object that changes, and only ever by a conditional write."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.bucket import Bucket, ConflictError, MissingError, Version

NAME = "pointer.json"
FORMAT_VERSION = 1
NO_SUCH_VERSION: Version = {"e_tag": '"outdated"', "version": "1"}
LONGEST_PAUSE = 0.05  # seconds, after another writer was quicker


class Holder(BaseModel):
    token: str  # names this one lease
    copy_id: str  # names the working copy
    until: float  # in seconds since 1970


class Pointer(BaseModel):
    format: int = FORMAT_VERSION
    project: str  # drawn once, so that a working copy knows its own project from another
    writes: int = 0  # so that no two versions have the same bytes, and so the same tag
    listings: dict[str, str] = {}  # by section
    leases: dict[str, Holder] = {}  # by section or job


class Format(BaseModel):
    format: int


def read_pointer(bucket: Bucket) -> Pointer | None:
    with suppress(MissingError):
        return _read(bucket)[0]
    return None


def create_pointer(bucket: Bucket, pointer: Pointer) -> None:
    """Does nothing if there is one, so read it afterwards."""
    with suppress(ConflictError):
        bucket.replace(NAME, pointer.model_dump_json(indent=1).encode(), None)


def update_pointer(bucket: Bucket, change: Callable[[Pointer], bool]) -> bool:
    """Writes the pointer as `change` leaves it, unless that returns False.

    A write whose reply was lost may have counted, so `change` must accept a pointer that it has already changed.
    """
    while True:
        pointer, version = _read(bucket)
        if not change(pointer):
            return False
        pointer.writes += 1
        try:
            bucket.replace(NAME, pointer.model_dump_json(indent=1).encode(), version)
        except ConflictError:
            time.sleep(random.uniform(0, LONGEST_PAUSE))
        else:
            return True


def check_conditional_writes(bucket: Bucket) -> None:
    """Some servers ignore the condition, and two writers would then overwrite each other."""
    probe = f"probe-{uuid4().hex}"
    bucket.write(probe, b"")
    try:
        for false_condition in (None, NO_SUCH_VERSION):
            with suppress(ConflictError):
                bucket.replace(probe, b"", false_condition)
                raise PipelineError(f"{bucket.address} cannot keep a project: its server ignores conditional writes.")
    finally:
        bucket.delete([probe])


def _read(bucket: Bucket) -> tuple[Pointer, Version]:
    text, version = bucket.read(NAME)
    try:
        if Format.model_validate_json(text).format > FORMAT_VERSION:
            raise PipelineError(
                f"{bucket.address} was written by a newer em-pipeline. Upgrade em-pipeline. Nothing was changed."
            )
        return Pointer.model_validate_json(text), version
    except ValidationError:
        raise PipelineError(
            f"{bucket.address}/{NAME} is damaged, or em-pipeline did not write it. Nothing was changed."
        ) from None
