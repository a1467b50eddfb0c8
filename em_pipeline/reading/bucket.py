"""A folder in an object store. This is the only code that calls obstore, which finds the credentials by itself.

The library's messages quote the server's replies, which may hold an access key or a signed request. So they are only
searched for a cause, and never shown or chained.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from em_pipeline.core.addresses import split_address
from em_pipeline.core.errors import PipelineError

PARTS_AT_ONCE = 4  # of one large upload
PAUSES = {"init_backoff": timedelta(seconds=0.25), "max_backoff": timedelta(seconds=1)}  # between retries
REPEATS_IF_DROPPED = 4
DROPPED = re.compile(r"HttpError \{\s*kind: (Interrupted|Request|Unknown)")
CAUSES = {
    r"NoSuchBucket|ContainerNotFound": "there is no such bucket. Create it first",
    r"status code: 40[13]": "access was denied. Check the credentials in the environment, and what they permit",
    r"status code: 301|redirect|AuthorizationHeaderMalformed": "the bucket is in another region. Set AWS_REGION",
    r"/latest/api/token|/computeMetadata/|/metadata/identity": "no credentials were found in the environment",
    r"builder error": "the endpoint is not a valid https address. For plain http, set AWS_ALLOW_HTTP=true",
    r"certificate": "the server's certificate is not trusted",
    r"HTTP error": "the server cannot be reached",
    r"Could not parse path|Unable to recognise URL": "this is not a valid address",
}

Version = dict[str, str]  # what a conditional write names


class Patience(NamedTuple):
    retries: int
    seconds_of_silence: int


PATIENT = Patience(retries=40, seconds_of_silence=60)  # outlasts a server's restart
HASTY = Patience(retries=1, seconds_of_silence=2)


class BucketError(PipelineError):
    """The object store failed or refused."""


class MissingError(BucketError):
    """The bucket is there, but not the object."""


class ConflictError(BucketError):
    """The condition of a write did not hold."""


class Listed(NamedTuple):
    name: str
    size: int
    modified: datetime
    tag: str | None  # changes with the content


class Bucket:
    """Names are relative to the address."""

    def __init__(self, address: str, patience: Patience | None = None) -> None:
        try:
            from obstore.store import from_url
        except ImportError:
            raise PipelineError(f"{address} needs obstore: install em-pipeline with its `storage` extra.") from None

        self.address = address.rstrip("/")
        root, self._prefix = split_address(address)
        retries, silence = patience or PATIENT
        options: Any = {
            "timeout": "1day",  # a large file may take any time, as long as it moves
            "read_timeout": f"{silence}s",
            "allow_http": os.environ.get("AWS_ALLOW_HTTP", "false"),  # obstore reads it only if it is given no options
        }
        retrying: Any = {"max_retries": retries, "backoff": PAUSES, "retry_timeout": timedelta(seconds=2 * silence)}
        with self._plain_errors("open"):
            self._store = from_url(root, client_options=options, retry_config=retrying)

    def read(self, name: str) -> tuple[bytes, Version]:
        with self._plain_errors("read", name):
            reply = self._store.get(self._key(name))
            marks = {"e_tag": reply.meta["e_tag"], "version": reply.meta["version"]}
            return bytes(reply.bytes()), {kind: mark for kind, mark in marks.items() if mark}

    def download(self, name: str, file: Path) -> None:
        with file.open("wb") as target, self._plain_errors("read", name):
            target.writelines(self._store.get(self._key(name)).stream())

    def write(self, name: str, content: bytes | Path) -> None:
        with self._plain_errors("write", name):
            self._store.put(self._key(name), content, max_concurrency=PARTS_AT_ONCE)

    def replace(self, name: str, content: bytes, version: Version | None) -> None:
        """Raises ConflictError unless the object is still that version, or with None, still missing.

        The conflict may be with this very write, if the reply to an earlier try was lost.
        """
        condition: Any = version or "create"
        with self._plain_errors("write", name):
            _repeated_if_dropped(lambda: self._store.put(self._key(name), content, mode=condition))

    def delete(self, names: Collection[str]) -> None:
        with self._plain_errors("delete from"):
            _repeated_if_dropped(lambda: self._store.delete([self._key(name) for name in names]))

    def move(self, name: str, new_name: str) -> None:
        with self._plain_errors("move", name):
            self._store.rename(self._key(name), self._key(new_name))

    def describe(self, name: str) -> Listed:
        with self._plain_errors("read", name):
            return self._listed(self._store.head(self._key(name)))

    def contents(self, folder: str = "") -> list[Listed]:
        """Those of its subfolders too."""
        with self._plain_errors("list", folder):
            found = self._store.list(self._key(folder) or None).collect()
        return [self._listed(facts) for facts in found]

    def _key(self, name: str) -> str:
        return f"{self._prefix}/{name}".strip("/")

    def _listed(self, facts: Any) -> Listed:
        name = facts["path"].removeprefix(self._prefix).lstrip("/")
        return Listed(name, facts["size"], facts["last_modified"], facts["e_tag"])

    @contextmanager
    def _plain_errors(self, verb: str, name: str = "") -> Iterator[None]:
        from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

        failed = f"Cannot {verb} {self.address}/{name}".rstrip("/")
        try:
            yield
        except (AlreadyExistsError, PreconditionError):
            raise ConflictError(f"{failed}: another process has just changed it.") from None
        except (BaseError, FileNotFoundError, ValueError) as error:
            reply = str(error).replace(self._key(name), "") if name else str(error)
            if isinstance(error, FileNotFoundError) and not re.search("NoSuchBucket|ContainerNotFound", reply):
                raise MissingError(f"{failed}: there is no such file.") from None
            raise BucketError(f"{failed}: {_cause(reply)}.") from None


def _repeated_if_dropped(request: Callable[[], object]) -> None:
    """obstore repeats only requests that it knows to be harmless, and a server may close a connection at any time."""
    from obstore.exceptions import GenericError

    for repeats_left in reversed(range(REPEATS_IF_DROPPED + 1)):
        try:
            request()
        except GenericError as error:
            if not (repeats_left and DROPPED.search(str(error))):
                raise
        else:
            return


def _cause(reply: str) -> str:
    for sign, cause in CAUSES.items():
        if re.search(sign, reply):
            return cause
    if status := re.search(r"status code: (\d{3})", reply):
        code = re.search(r"<Code>([A-Za-z]+)</Code>", reply)
        return f"the server answered {status[1]}" + (f" ({code[1]})" if code else "")
    return "the transfer failed, or the object store's settings in the environment are not valid"
