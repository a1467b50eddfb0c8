"""What to do about each file in which a working copy differs from the bucket.

The bucket is right, except about what a person has changed by hand, such as a mended partition. That stays, and goes up
with the next write. If the bucket's file has changed too, the person's is set aside.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from posixpath import dirname

from em_pipeline.store.remote.objects import Listing
from em_pipeline.store.sections import Section, is_in


@dataclass
class Plan:
    keep: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)
    fetch: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)


def changed_by_hand(section: Section, here: dict[str, str], base: Listing) -> set[str]:
    """For a section that no writer has touched since it was `base`. Any other difference is damage."""
    was = base.digests
    editable = {path for path in was if section.edited_by_hand and is_in(path, section.edited_by_hand)}
    edited = {path for path in editable & here.keys() if here[path] != was[path]}
    # A folder with nothing left in it was cleared to be fetched again.
    deleted = editable - here.keys() if section.deleted_by_hand and here else set()
    return (here.keys() - was.keys()) | edited | deleted


def plan(here: dict[str, str], base: Listing, wanted: Listing, by_hand: Collection[str], own: Collection[str]) -> Plan:
    """`own` are the files that come with pipeline.yaml, whose local version always counts."""
    was, there = base.digests, wanted.digests
    folders_gone, steps = set(base.folders) - set(wanted.folders), Plan()
    for path in sorted(here.keys() | there.keys()):
        if here.get(path) == there.get(path):
            continue
        if path in by_hand:
            is_undisputed = was.get(path) == there.get(path) and dirname(path) not in folders_gone
            if is_undisputed or (path in own and path in here):
                steps.keep.append(path)
                continue
            if path in here:
                steps.set_aside.append(path)
        (steps.fetch if path in there else steps.remove).append(path)
    # A file that names others, as current.json does, then appears after them.
    steps.fetch.sort(key=lambda path: (path in here, -path.count("/")))
    return steps
