"""Progress for long steps, with the time left: a bar on a terminal, an occasional line in a log, and nothing for a step
that ends quickly."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

SECONDS_BEFORE_A_BAR = 2
SECONDS_BETWEEN_LINES = 30


def progress(items: Iterable[Item], description: str, total: int) -> Iterable[Item]:
    if sys.stderr.isatty():
        return tqdm(items, desc=description, total=total, delay=SECONDS_BEFORE_A_BAR, leave=False)
    return _logged(items, description, total)


def _logged(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    started = last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES and done < total:
            left = tqdm.format_interval((now - started) * (total - done) / done)
            logging.getLogger(__name__).info("%s: %d%%, about %s left", description, 100 * done // total, left)
            last_line = now
