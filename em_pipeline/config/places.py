"""The kinds of place that pipeline.yaml may name. They are shown in Dagster and in messages, so hold no password."""

import re
from typing import Annotated

from pydantic import AfterValidator

from em_pipeline.core.addresses import is_address, split_address
from em_pipeline.core.errors import without_passwords

BUCKET = re.compile(r"\w+://([\w.-]|\$\{\w+\})+")


def not_a_url(path: str) -> str:
    if "://" in path or without_passwords(path) != path:
        raise ValueError("this is an address, not a path. Give a database as a source's `url`, with `table` or `query`")
    return path


def _address(address: str) -> str:
    if not is_address(address):
        raise ValueError("give an address such as s3://bucket/folder, gs://bucket/folder or az://container/folder")
    bucket, key = split_address(address)
    if not BUCKET.fullmatch(bucket) or re.search(r"\?.*=", key):
        raise ValueError("an address holds only a bucket's name and a path. Credentials come from the environment")
    if key and {"", ".", ".."} & set(key.split("/")):
        raise ValueError("an address cannot have //, . or .. in its path")
    return address


def _path_or_address(place: str) -> str:
    return _address(place) if is_address(place) else not_a_url(place)


NotAUrl = Annotated[str, AfterValidator(not_a_url)]
Address = Annotated[str, AfterValidator(_address)]
PathOrAddress = Annotated[str, AfterValidator(_path_or_address)]
