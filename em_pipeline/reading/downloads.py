"""Local copies of the objects that an address or a glob names, so that they are read like any other file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from uuid import uuid4

from em_pipeline.core.addresses import DOWNLOADS, split_address
from em_pipeline.reading.bucket import Bucket, Listed, MissingError
from em_pipeline.reading.limits import check_size

WILDCARD = re.compile(r"[*?[]")


def downloaded(address: str, project: Path) -> list[Path]:
    """Only what has changed since the last call is fetched."""
    root, pattern = split_address(address)
    bucket, copies = Bucket(root), project / DOWNLOADS / root.replace("://", "/")
    found = matching(bucket, pattern)
    wanted = {copies / listed.name: listed for listed in found}
    for old in set(copies.rglob("[!.]*")) - wanted.keys():
        if old.is_file() and _fits(old.relative_to(copies).parts, pattern.split("/")):
            old.unlink()
            _tag_file(old).unlink(missing_ok=True)
    for copy, listed in wanted.items():
        _fetch(bucket, listed, copy)
    return list(wanted)


def matching(bucket: Bucket, pattern: str) -> list[Listed]:
    """As on a disk: `*` stays in one folder, `**` does not, and both leave out hidden files."""
    fixed, *rest = WILDCARD.split(pattern, maxsplit=1)
    if not rest:
        with suppress(MissingError):
            return [bucket.describe(pattern)]
    listed = bucket.contents(fixed.rpartition("/")[0] if rest else pattern)  # which also notices a missing bucket
    files = [one for one in listed if one.size or PurePath(one.name).suffix]  # a console's folder is an empty object
    found = [one for one in files if one.name == pattern]
    return found or sorted(one for one in files if _fits(one.name.split("/"), pattern.split("/")))


def _fits(names: Sequence[str], patterns: Sequence[str]) -> bool:
    if not (names and patterns):
        return not (names or patterns)
    (name, *below), (pattern, *later) = names, patterns
    is_hidden = name.startswith(".") and not pattern.startswith(".")
    if pattern == "**":
        return _fits(names, later) or (not is_hidden and (_fits(below, patterns) or not (below or later)))
    return not is_hidden and fnmatchcase(name, pattern) and _fits(below, later)


def _tag_file(copy: Path) -> Path:
    """Says which version of its object the copy is."""
    return copy.with_name(f".{copy.name}.tag")


def _fetch(bucket: Bucket, listed: Listed, copy: Path) -> None:
    tag_file = _tag_file(copy)
    if copy.is_file() and tag_file.is_file() and tag_file.read_text("utf-8") == listed.tag:
        return
    check_size(listed.size, f"{bucket.address}/{listed.name}")
    copy.parent.mkdir(parents=True, exist_ok=True)
    tag_file.unlink(missing_ok=True)
    draft = copy.with_name(f".draft-{uuid4().hex}")
    try:
        bucket.download(listed.name, draft)
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)
    tag_file.write_text(listed.tag or "", "utf-8")
