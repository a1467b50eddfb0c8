"""Reading Kafka's topics on from where the ledger ends, and noticing a topic that is no longer the one that was read.

A topic that is deleted and created again counts its offsets from 0. So each position also names the message before it,
and holds only while the topic still has that message there.
"""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.ledger_entries import Partition

if TYPE_CHECKING:
    from confluent_kafka import Consumer, Message

ANSWER_SECONDS = 10
log = logging.getLogger(__name__)


class Part(NamedTuple):
    """One of a topic's partitions, which are not this project's."""

    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"


class Position(NamedTuple):
    offset: int  # of the next message
    mark: str | None  # names the one before


BEGINNING = Position(0, None)


def positions_after(messages: Iterable["Message"]) -> dict[Part, Position]:
    last = {Part(str(message.topic()), message.partition() or 0): message for message in messages}
    return {part: Position((message.offset() or 0) + 1, _mark(message)) for part, message in last.items()}


def _mark(message: "Message") -> str:
    return hashlib.sha256(repr((message.timestamp(), message.key(), message.value())).encode()).hexdigest()[:20]


class Topics:
    def __init__(self, consumer: "Consumer", checker: "Consumer", ledger: Iterable[Partition]) -> None:
        """`checker` looks back at old messages without disturbing `consumer`."""
        self._consumer, self._checker = consumer, checker
        self._positions = {
            place: Position(offset, partition.marks.get(place))
            for partition in ledger
            for place, offset in partition.offsets.items()
        }

    def position(self, part: Part) -> Position:
        return self._positions.get(str(part), BEGINNING)

    def advance(self, positions: Mapping[Part, Position]) -> None:
        """Takes note of what is in the ledger now. A part that is back at its beginning is read from there."""
        for part, position in positions.items():
            self._positions[str(part)] = position
            if position == BEGINNING:
                log.warning("Kafka: %s is not the topic that was read before, so it is read from its beginning.", part)
                self._start(part)

    def follow(self, topic: str) -> None:
        """Starts on the parts that are new, or were replaced. Call while none of the topic's messages are in hand."""
        from confluent_kafka import KafkaException

        try:
            found = self._consumer.list_topics(topic, ANSWER_SECONDS).topics[topic]
        except KafkaException as error:
            raise PipelineError(f"Kafka does not answer at `kafka.servers`: {error.args[0].str()}.") from None
        if found.error:
            raise PipelineError(f"The Kafka topic {topic} cannot be read: {found.error.str()}.")
        for part in (Part(topic, number) for number in found.partitions):
            if self.is_replaced(part):
                self.advance({part: BEGINNING})
            elif not self._is_assigned(part):
                self._start(part)

    def is_replaced(self, part: Part) -> bool:
        """False if Kafka does not answer, or has since dropped the message that would tell."""
        from confluent_kafka import KafkaException, TopicPartition

        offset, mark = self.position(part)
        if not offset:
            return False
        with suppress(KafkaException):
            first, end = self._checker.get_watermark_offsets(TopicPartition(*part), ANSWER_SECONDS) or (offset, offset)
            if end < offset:
                return True
            if mark and first < offset:
                self._checker.assign([TopicPartition(*part, offset - 1)])
                message = self._checker.poll(ANSWER_SECONDS)
                self._checker.unassign()
                if message is not None and not message.error() and message.offset() == offset - 1:
                    return _mark(message) != mark
        return False

    def _is_assigned(self, part: Part) -> bool:
        return part in {Part(assigned.topic, assigned.partition) for assigned in self._consumer.assignment()}

    def _start(self, part: Part) -> None:
        from confluent_kafka import OFFSET_BEGINNING, TopicPartition

        if self._is_assigned(part):
            self._consumer.incremental_unassign([TopicPartition(*part)])
        self._consumer.incremental_assign([TopicPartition(*part, self.position(part).offset or OFFSET_BEGINNING)])
