"""How a folder becomes a working copy: it moves into an empty bucket, or takes the project that is there."""

import logging
import socket
import stat
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, Field

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.files import digest, locked, replace_file
from em_pipeline.store.generations import Store
from em_pipeline.store.privacy import create_folders
from em_pipeline.store.remote.mirror import Mirror
from em_pipeline.store.remote.pointer import Pointer, check_conditional_writes, create_pointer, read_pointer
from em_pipeline.store.sections import NEWCOMER, NOTES


class Identity(BaseModel):
    project: str
    copy_name: str = Field(default_factory=lambda: uuid4().hex)
    is_confirmed: bool  # not while the project is on its way to the bucket


class Membership:
    def __init__(self, project: Path, bucket: Bucket, mirrors: Sequence[Mirror]) -> None:
        self._project, self._bucket, self._mirrors = project, bucket, mirrors
        self._file = project / NOTES / "identity.json"

    def join(self, create: bool) -> bool:
        """Whether the folder is a working copy now. Without `create`, an empty project leaves an empty bucket so."""
        if self._is_joined():
            return True
        (self._project / "store").mkdir(stat.S_IRWXU, exist_ok=True)  # nothing says who may read the bucket
        create_folders(self._project)
        with ExitStack() as stack:
            for mirror in self._mirrors:
                stack.enter_context(locked(self._project / mirror.section.lock))
            return self._is_joined() or self._join(create)

    @property
    def copy_id(self) -> str:
        """Differs even between two folders of which one was copied from the other."""
        identity = self._identity()
        return digest(identity and identity.copy_name, socket.gethostname(), str(self._project))

    def pointer(self) -> Pointer:
        """The pointer, if it is this working copy's."""
        pointer, identity = read_pointer(self._bucket), self._identity()
        if pointer is None:
            raise PipelineError(
                f"{self._bucket.address} does not hold the project that {self._project} is a copy of. Check `storage` "
                f"in pipeline.yaml. To put this copy there, delete {self._project / NOTES} first."
            )
        if identity is None or identity.project != pointer.project:
            raise self._another_project()
        return pointer

    def _join(self, create: bool) -> bool:
        has_results = Store(self._project).manifest() is not None
        if read_pointer(self._bucket) is None:
            if not (create or has_results):
                return False
            self._move()
        pointer, identity = read_pointer(self._bucket), self._identity()
        assert pointer
        if identity is None or identity.project != pointer.project:
            if has_results:
                raise self._another_project()
            for mirror in self._mirrors:
                mirror.forget()
            replace_file(self._project / NEWCOMER, "")
        self._write(Identity(project=pointer.project, is_confirmed=True))
        return True

    def _move(self) -> None:
        """The bucket has all of the project or none of it."""
        logging.getLogger(__name__).info("Putting the project in %s", self._bucket.address)
        check_conditional_writes(self._bucket)
        self._write(identity := Identity(project=uuid4().hex, is_confirmed=False))
        listings = {mirror.section.name: mirror.upload_whole() for mirror in self._mirrors}
        create_pointer(self._bucket, Pointer(project=identity.project, listings=listings))

    def _is_joined(self) -> bool:
        identity = self._identity()
        return identity is not None and identity.is_confirmed

    def _identity(self) -> Identity | None:
        return Identity.model_validate_json(self._file.read_bytes()) if self._file.exists() else None

    def _write(self, identity: Identity) -> None:
        replace_file(self._file, identity.model_dump_json())

    def _another_project(self) -> PipelineError:
        return PipelineError(
            f"{self._bucket.address} holds another project's store than {self._project}. Nothing was changed. Give "
            "`storage` an address of its own, or to work on that project, use a folder that has only its pipeline.yaml."
        )
