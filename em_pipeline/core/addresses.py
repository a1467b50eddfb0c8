"""Addresses in an object store, such as s3://bucket/folder/file.csv."""

import re

SCHEMES = ("s3", "gs", "az")
DOWNLOADS = ".cache/downloads"  # in the project folder: the copies of files that are read from a bucket
_COPY = re.compile(rf"(?<![^\s'\"`(])/(?:(?! /)[^\n:])*?/{re.escape(DOWNLOADS)}/({'|'.join(SCHEMES)})/")


def is_address(written: str) -> bool:
    return written.startswith(tuple(f"{scheme}://" for scheme in SCHEMES))


def split_address(address: str) -> tuple[str, str]:
    """The bucket's own address, and the key in it."""
    scheme, _, rest = address.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{scheme}://{bucket}", key.strip("/")


def with_addresses(text: str) -> str:
    """People know a downloaded file by its address, and not by the path of its copy."""
    return _COPY.sub(r"\1://", text) if DOWNLOADS in text else text
