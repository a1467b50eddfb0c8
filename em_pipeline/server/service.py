"""A project while it is served: its threads, and how a request reaches them without holding up the others."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from em_pipeline.engine.live.project import LiveProject, Receipt, Request
from em_pipeline.engine.live.view import View
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.server.jobs import Turns
from em_pipeline.server.publisher import Publisher
from em_pipeline.server.reader import Question, Reader, Tables
from em_pipeline.server.writer import Writer

PATIENCE_SECONDS = 5  # of a read, for new results to be taken up
Reply = TypeVar("Reply")


class Service:
    def __init__(self, folder: Path) -> None:
        self.live, turns = LiveProject(folder), Turns()
        self.reader, self.writer = Reader(self.live, turns), Writer(self.live, turns)
        self.publisher = Publisher(folder)

    async def view(self) -> View:
        """It has every acknowledged write, and what a run or an erasure has just published."""
        if self.live.lacks_news():
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(self.writer.follow()), PATIENCE_SECONDS)
        return self.live.view

    async def read(self, work: Callable[[View], Reply]) -> Reply:
        await self.view()
        return await asyncio.wrap_future(self.reader.read(work))

    async def look_up(self, question: Question) -> Tables:
        await self.view()
        return await asyncio.wrap_future(self.reader.look_up(question))

    async def write(self, request: Request) -> Receipt:
        return await asyncio.wrap_future(self.writer.write(request))


@contextmanager
def open_service(project: ProjectFolder) -> Iterator[Service]:
    """What is unpublished at the end is left as partitions that wait."""
    project.published()
    with project.ledger.journal.served():
        service = Service(project.folder)
        service.writer.start()
        service.publisher.start()
        try:
            yield service
        finally:
            service.writer.stop()
            service.publisher.stop()
            service.reader.stop()
            project.ledger.take_in_writes()
