"""Cutting Kafka topics into partitions, by count or by time.

A partition goes into the ledger together with the offsets at which it ends, and only then are those committed. Reading
goes on from the ledger's offsets, so a kill between the two steps neither loses a message nor repeats one. The consumer
assigns itself whole topics and joins no group, whose other members would take messages away from this project.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from em_pipeline.config.increments import KafkaSettings
from em_pipeline.config.secrets import expand
from em_pipeline.core.errors import PipelineError
from em_pipeline.engine.partition_rows import read_rows
from em_pipeline.engine.project import ProjectFolder
from em_pipeline.increments.messages import line_of, sorted_out
from em_pipeline.increments.topics import BEGINNING, Part, Position, Topics, positions_after
from em_pipeline.store.files import is_locked, locked
from em_pipeline.store.ledger_entries import Partition

if TYPE_CHECKING:
    from confluent_kafka import Consumer, Message


POLL_SECONDS = 0.2
LOOK_AGAIN_SECONDS = 60
log = logging.getLogger(__name__)


def consume(project: ProjectFolder, stop: Callable[[], bool] = lambda: False) -> Iterator[Partition]:
    """Yields each partition once it is safe on the disk, until `stop` says so."""
    settings = _settings(project)
    if is_locked(lock := project.ledger.folder / "kafka.lock"):
        raise PipelineError("`em-pipeline consume` is already running for this project.")
    sources = {topic: source for source, topic in settings.topics.items()}
    gathered: dict[str, list[Message]] = {}
    due: dict[str, float] = {}
    with (
        locked(lock),
        project.storage.turn("consume"),
        closing(_consumer(project, settings)) as consumer,
        closing(_consumer(project, settings)) as checker,
    ):
        topics = Topics(consumer, checker, project.ledger.read())
        for topic in sources:
            topics.follow(topic)
        looked = dict.fromkeys(sources, time.monotonic())
        while not stop():
            for topic in sources.keys() - gathered.keys():
                if time.monotonic() - looked[topic] > LOOK_AGAIN_SECONDS:
                    with suppress(PipelineError):  # the client reports an outage, and reconnects by itself
                        topics.follow(topic)
                    looked[topic] = time.monotonic()
            message = consumer.poll(POLL_SECONDS)
            if message is not None and (error := message.error()):
                if error.fatal():
                    raise PipelineError(f"Kafka: {error.str()}.")
                log.warning("Kafka: %s.", error.str())
            elif message is not None:
                if (topic := str(message.topic())) not in gathered:
                    gathered[topic], due[topic] = [], time.monotonic() + settings.seconds
                gathered[topic].append(message)
            for topic in list(gathered):
                if len(gathered[topic]) >= settings.records or time.monotonic() >= due[topic]:
                    messages = gathered.pop(topic)
                    ends = positions_after(messages)
                    ends |= {part: BEGINNING for part in ends if topics.is_replaced(part)}
                    starts = {part: topics.position(part) for part in ends}
                    partitions = _archive(project, sources[topic], messages, starts, ends)
                    topics.advance(ends)
                    _commit(consumer, ends)
                    yield from partitions


def _settings(project: ProjectFolder) -> KafkaSettings:
    settings = project.config.kafka
    if settings is None:
        raise PipelineError("pipeline.yaml has no `kafka` section. Give it `servers`, and `topics` by source.")
    for source in settings.topics:
        project.snapshot(source)
    if len(set(settings.topics.values())) < len(settings.topics):
        raise PipelineError("pipeline.yaml: `kafka.topics`: each source needs a topic of its own.")
    project.ledger.folder.mkdir(exist_ok=True)
    return settings


def _consumer(project: ProjectFolder, settings: KafkaSettings) -> "Consumer":
    try:
        from confluent_kafka import Consumer, KafkaException
    except ImportError:
        raise PipelineError("`consume` needs Kafka's client: install em-pipeline with its `kafka` extra.") from None

    options: dict[str, Any] = {
        "enable.metrics.push": False,
        **{key: expand(str(value), f"kafka.client.{key}") for key, value in settings.client.items()},
        "bootstrap.servers": expand(settings.servers, "kafka.servers"),
        "group.id": settings.group or f"em-pipeline-{project.name}",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "logger": log,
    }
    try:
        return Consumer(options)
    except KafkaException as error:
        raise PipelineError(f"pipeline.yaml: `kafka.client`: {error.args[0].str()}.") from None


def _archive(
    project: ProjectFolder,
    source: str,
    messages: list["Message"],
    starts: dict[Part, Position],
    ends: dict[Part, Position],
) -> list[Partition]:
    """Messages that would have the partition refused go into one of their own."""
    records, first = project.published().log, messages[0]
    name, id_column = f"{first.topic()}-{first.partition()}-{first.offset()}", project.snapshot(source).id_column
    with tempfile.TemporaryDirectory() as scratch:

        def written(lines: list[bytes], ending: str = "") -> Path:
            file = Path(scratch) / f"{name}{ending}.jsonl"
            file.write_bytes(b"\n".join(lines) + b"\n")
            return file

        def are_accepted(lines: list[bytes]) -> bool:
            with suppress(PipelineError):
                read_rows(written(lines), source, records, project.config.sources[source], streamed=True, accept=False)
                return True
            return False

        def received(file: Path, positions: dict[Part, Position]) -> Partition:
            offsets = {str(part): position.offset for part, position in positions.items()}
            marks = {str(part): position.mark for part, position in positions.items() if position.mark}
            return project.ledger.receive(source, file, records, offsets, marks)

        good, bad = sorted_out([line_of(one.key(), one.value(), id_column) for one in messages], are_accepted)
        # Only the last file moves the offsets on, so that a kill between the two loses nothing.
        partitions = [received(written(bad, "-unreadable"), starts if good else ends)] if bad else []
        return [*partitions, received(written(good), ends)] if good else partitions


def _commit(consumer: "Consumer", ends: dict[Part, Position]) -> None:
    from confluent_kafka import KafkaException, TopicPartition

    try:
        consumer.commit(offsets=[TopicPartition(*part, end.offset) for part, end in ends.items()], asynchronous=False)
    except KafkaException as error:  # the ledger has them
        log.warning("Kafka: the offsets were not committed: %s.", error.args[0].str())
