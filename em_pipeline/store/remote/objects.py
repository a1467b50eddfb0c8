"""A section's objects: the contents of its files, and the listing that gives them their paths.

An object is named by its content and by the upload that brought it, and a new listing shares objects only with the
current one. So a name that a commit has dropped never comes back, and deleting it is safe however late that happens.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.files import bytes_digest, content_digest, flush
from em_pipeline.store.sections import Section

TRANSFERS_AT_ONCE = 4
OBJECT_NAME = re.compile(r"[0-9a-f]{20}-[0-9a-f]{12}")


class Listing(BaseModel):
    files: dict[str, str] = {}  # each file's object, by its path in the project folder
    folders: list[str] = []

    @property
    def digests(self) -> dict[str, str]:
        return {path: digest_of(name) for path, name in self.files.items()}


def digest_of(name: str) -> str:
    return name.partition("-")[0]


class Objects:
    def __init__(self, bucket: Bucket, section: Section) -> None:
        self._bucket, self._section, self._folder = bucket, section, f"objects/{section.name}"

    def upload(self, files: Mapping[str, Path]) -> dict[str, str]:
        """Takes files by digest, and returns their objects by digest."""
        names = {digest: _new_name(digest) for digest in files}
        _for_each(files, lambda digest: self._bucket.write(self._key(names[digest]), files[digest]))
        return names

    def download(self, names: Collection[str], folder: Path) -> None:
        """Each to a file named by its digest. Raises MissingError if one has been collected."""

        def fetch(name: str) -> None:
            self._bucket.download(self._key(name), draft := folder / name)
            if content_digest(draft) != digest_of(name):
                raise self._damaged(name)
            flush(draft)
            draft.replace(folder / digest_of(name))

        _for_each(names, fetch)

    def write_listing(self, listing: Listing) -> str:
        text = listing.model_dump_json().encode()
        self._bucket.write(self._key(name := _new_name(bytes_digest(text))), text)
        return name

    def read_listing(self, name: str) -> Listing:
        text, _ = self._bucket.read(self._key(name))
        try:
            listing = Listing.model_validate_json(text)
        except ValidationError:
            raise self._damaged(name) from None
        are_paths_ours = all(map(self._section.holds, [*listing.files, *listing.folders]))
        are_names_ours = all(map(OBJECT_NAME.fullmatch, listing.files.values()))
        if bytes_digest(text) != digest_of(name) or not (are_paths_ours and are_names_ours):
            raise self._damaged(name)
        return listing

    def names(self) -> set[str]:
        found = (listed.name.removeprefix(f"{self._folder}/") for listed in self._bucket.contents(self._folder))
        return set(filter(OBJECT_NAME.fullmatch, found))

    def delete(self, names: Collection[str]) -> None:
        self._bucket.delete([self._key(name) for name in names])

    def _key(self, name: str) -> str:
        return f"{self._folder}/{name}"

    def _damaged(self, name: str) -> PipelineError:
        return PipelineError(f"{self._bucket.address}/{self._key(name)} is damaged. Restore it from a backup.")


def _new_name(digest: str) -> str:
    return f"{digest}-{uuid4().hex[:12]}"


def _for_each(items: Iterable[str], transfer: Callable[[str], None]) -> None:
    with ThreadPoolExecutor(TRANSFERS_AT_ONCE) as pool:
        list(pool.map(transfer, items))  # the first failure cancels those that have not begun
