"""Cutting Kafka topics into partitions, by count or by time.

A partition goes into the ledger together with the offsets at which it ends, and only then are those committed. Reading
goes on from the ledger's offsets, so a kill between the two steps neither loses a message nor repeats one. The consumer
assigns itself whole topics and joins no group, whose other members would take messages away from this project.
"""

import json
import logging
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from em_pipeline.config.secrets import expand
from em_pipeline.errors import PipelineError
from em_pipeline.increments.rows import DELETED, spelled_like
from em_pipeline.increments.settings import KafkaSettings
from em_pipeline.store.files import is_locked, locked
from em_pipeline.store.partitions import Partition

if TYPE_CHECKING:
    from confluent_kafka import Consumer, Message

    from em_pipeline.project import Project

POLL_SECONDS = 0.2
LOOK_AGAIN_SECONDS = 60
ANSWER_SECONDS = 10
log = logging.getLogger(__name__)


def consume(project: "Project", stop: Callable[[], bool] = lambda: False) -> Iterator[Partition]:
    """Yields each partition once it is safe on the disk, until `stop` says so."""
    settings = _settings(project)
    if is_locked(lock := project.ledger.folder / "kafka.lock"):
        raise PipelineError("`em-pipeline consume` is already running for this project.")
    sources = {topic: source for source, topic in settings.topics.items()}
    gathered: dict[str, list[Message]] = {}
    due: dict[str, float] = {}
    with locked(lock), closing(_consumer(project, settings)) as consumer:
        _assign(project, consumer, sources)
        looked = time.monotonic()
        while not stop():
            if time.monotonic() - looked > LOOK_AGAIN_SECONDS:  # a topic can be given more partitions
                with suppress(PipelineError):  # the client reports an outage, and reconnects by itself
                    _assign(project, consumer, sources)
                looked = time.monotonic()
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
                    partitions = _archive(project, sources[topic], messages)
                    _commit(consumer, messages)
                    yield from partitions


def _settings(project: "Project") -> KafkaSettings:
    settings = project.config.kafka
    if settings is None:
        raise PipelineError("pipeline.yaml has no `kafka` section. Give it `servers`, and `topics` by source.")
    for source in settings.topics:
        project.snapshot(source)
    if len(set(settings.topics.values())) < len(settings.topics):
        raise PipelineError("pipeline.yaml: `kafka.topics`: each source needs a topic of its own.")
    project.ledger.folder.mkdir(exist_ok=True)
    return settings


def _consumer(project: "Project", settings: KafkaSettings) -> "Consumer":
    try:
        from confluent_kafka import Consumer, KafkaException
    except ImportError:
        raise PipelineError("`consume` needs Kafka's client: install em-pipeline with its `kafka` extra.") from None

    options: dict[str, Any] = {
        "auto.offset.reset": "earliest",
        "enable.metrics.push": False,
        **{key: expand(str(value), f"kafka.client.{key}") for key, value in settings.client.items()},
        "bootstrap.servers": expand(settings.servers, "kafka.servers"),
        "group.id": settings.group or f"em-pipeline-{project.name}",
        "enable.auto.commit": False,
        "logger": log,
    }
    try:
        return Consumer(options)
    except KafkaException as error:
        raise PipelineError(f"pipeline.yaml: `kafka.client`: {error.args[0].str()}.") from None


def _assign(project: "Project", consumer: "Consumer", topics: Iterable[str]) -> None:
    """Starts reading whatever parts of the topics are not being read yet."""
    from confluent_kafka import OFFSET_BEGINNING, KafkaException, TopicPartition

    ends = {place: end for partition in project.ledger.read() for place, end in partition.offsets.items()}
    assigned = {(part.topic, part.partition) for part in consumer.assignment()}
    for topic in topics:
        try:
            found = consumer.list_topics(topic, ANSWER_SECONDS).topics[topic]
        except KafkaException as error:
            raise PipelineError(f"Kafka does not answer at `kafka.servers`: {error.args[0].str()}.") from None
        if found.error:
            raise PipelineError(f"The Kafka topic {topic} cannot be read: {found.error.str()}.")
        for number in found.partitions:
            if (topic, number) not in assigned:
                start = ends.get(f"{topic}/{number}", OFFSET_BEGINNING)
                consumer.incremental_assign([TopicPartition(topic, number, start)])


def _archive(project: "Project", source: str, messages: list["Message"]) -> list[Partition]:
    """Messages that are no records go into a partition of their own, which is refused and holds up no other."""
    id_column, first = project.snapshot(source).id_column, messages[0]
    name = f"{first.topic()}-{first.partition()}-{first.offset()}"
    ends = {f"{topic}/{number}": end for (topic, number), end in _ends(messages).items()}
    records: list[bytes] = []
    unreadable: list[bytes] = []
    for message in messages:
        line = _line(message, id_column)
        (records if _is_record(line, id_column) else unreadable).append(line)
    files = [(ending, lines) for ending, lines in (("-unreadable", unreadable), ("", records)) if lines]
    partitions = []
    with tempfile.TemporaryDirectory() as scratch:
        for ending, lines in files:
            file = Path(scratch) / f"{name}{ending}.jsonl"
            file.write_bytes(b"\n".join(lines) + b"\n")
            partitions.append(project.ledger.receive(source, file, ends if lines is files[-1][1] else None))
    return partitions


def _line(message: "Message", id_column: str | None) -> bytes:
    """A message without a value is Kafka's way to delete the record that its key names."""
    value, key = message.value(), message.key()
    if value is None:
        deletion = {id_column: (key or b"").decode(errors="replace"), DELETED: True}
        return json.dumps(deletion if id_column else None).encode()
    return value.replace(b"\r", b" ").replace(b"\n", b" ")


def _is_record(line: bytes, id_column: str | None) -> bool:
    with suppress(ValueError, RecursionError):
        if isinstance(record := json.loads(line.decode()), dict):
            ids = [record[name] for name in spelled_like(id_column, record)] if id_column else ["by content"]
            return any(str(given).strip() for given in ids if given is not None)
    return False


def _ends(messages: list["Message"]) -> dict[tuple[Any, Any], int]:
    return {(message.topic(), message.partition()): (message.offset() or 0) + 1 for message in messages}


def _commit(consumer: "Consumer", messages: list["Message"]) -> None:
    from confluent_kafka import KafkaException, TopicPartition

    try:
        consumer.commit(
            offsets=[TopicPartition(*part, end) for part, end in _ends(messages).items()], asynchronous=False
        )
    except KafkaException as error:  # the ledger has them
        log.warning("Kafka: the offsets were not committed: %s.", error.args[0].str())
