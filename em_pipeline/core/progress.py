"""Progress for long steps: a bar on a terminal, and nothing in a log or for a step that ends quickly."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    return tqdm(items, desc=description, total=total, delay=2, leave=False, disable=None)
