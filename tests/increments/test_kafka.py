"""The Kafka extra, against the cluster that is built into librdkafka and listens on loopback."""

import json
import time
from contextlib import closing
from itertools import islice

import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.increments import kafka
from em_pipeline.increments.messages import line_of
from em_pipeline.increments.topics import Part, Position, Topics
from tests.increments.arriving import emails, person, states
from tests.projects import configure, invoke

confluent = pytest.importorskip("confluent_kafka")


@pytest.fixture
def cluster():
    return new_cluster()


def new_cluster():
    producer = confluent.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = producer.list_topics(timeout=10).brokers.values()
    return producer, f"{broker.host}:{broker.port}"


def cut(project, count):
    deadline = time.monotonic() + 60
    with closing(kafka.consume(Project(project.folder), stop=lambda: time.monotonic() > deadline)) as partitions:
        return [partition.name for partition in islice(partitions, count)]


def committed(servers):
    with closing(confluent.Consumer({"bootstrap.servers": servers, "group.id": "em-pipeline-project"})) as consumer:
        return consumer.committed([confluent.TopicPartition("people", 0)], timeout=10)[0].offset


def test_a_topic_is_cut_by_count_and_by_time_and_no_crash_loses_or_repeats_a_message(project, cluster, monkeypatch):
    (producer, servers), record, gone = cluster, person(project, 0).iloc[0].to_dict(), emails(project).index[7]
    values = [json.dumps(record | {"id": id_, "email": str(n)}, indent=1) for n, id_ in enumerate("abac")]
    for value in [*values, "not JSON", None]:
        producer.produce("people", value, key=gone, partition=0)
    producer.flush(10)

    def crash(*_):
        raise SystemExit

    def settings(**cutting):
        configure(project.folder, kafka={"servers": servers, "topics": {"crm": "people"}, **cutting})

    settings(records=3)
    for step in ("_archive", "_commit"):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(kafka, step, crash)
            cut(project, 1)
        assert committed(servers) == confluent.OFFSET_INVALID
    assert states(project) == [("crm/people-0-0.jsonl", "waiting")]

    settings(records=100, seconds=0.5)
    assert cut(project, 2) == ["people-0-3-unreadable.jsonl", "people-0-3.jsonl"]
    assert committed(servers) == 6
    with pytest.raises(PipelineError, match=r"unreadable.jsonl, line 1: not a JSON object"):
        project.backfill()
    assert emails(project)[["a", "b", "c"]].tolist() == ["2", "1", "3"]
    assert gone not in emails(project)


def send(producer, *values):
    for value in values:
        producer.produce("people", value, partition=0)
    producer.flush(10)


def about(*ids):
    return [json.dumps({"id": id_, "email": id_}) for id_ in ids]


def archived_ids(project):
    files = [project.ledger.path(partition) for partition in project.ledger.read()]
    return "".join(json.loads(line)["id"] for file in files for line in file.read_text().splitlines())


def test_a_topic_that_was_created_again_is_read_from_its_beginning(project, caplog):
    for ids in ("ab", "cde", "fgh", "i"):  # longer than the last one, as long, and shorter
        producer, servers = new_cluster()
        configure(project.folder, kafka={"servers": servers, "topics": {"crm": "people"}, "records": len(ids)})
        send(producer, *about(*ids))
        cut(project, 1)
    assert archived_ids(project) == "abcdefghi"
    assert caplog.text.count("people/0 is not the topic that was read before") == 3


def test_a_topic_that_is_replaced_while_it_is_read_is_noticed_at_the_next_cut(project, cluster, monkeypatch):
    producer, servers = cluster
    configure(project.folder, kafka={"servers": servers, "topics": {"crm": "people"}, "records": 2})
    send(producer, *about(*"abcd"))
    follow = Topics.follow

    def follow_as_if_another_topic_had_been_read(topics, topic):
        topics.advance({Part(topic, 0): Position(2, None)})
        follow(topics, topic)
        topics.advance({Part(topic, 0): Position(2, "a message that is gone")})

    monkeypatch.setattr(Topics, "follow", follow_as_if_another_topic_had_been_read)
    cut(project, 3)
    assert archived_ids(project) == "cdabcd"


def test_only_the_bad_messages_are_refused(project, cluster):
    producer, servers = cluster
    bad = [
        rb'{"id": "x", "email": "\ud83d"}',
        b'{"id": "x", "email": "Zo\xeb"}',
        b'{"id": "y", "email": "y", "_deleted": "perhaps"}',
        b'{"email": "nobody"}',
    ]
    good = ['{"id": "a", "email": "Zoë"}'.encode(), b'{"ID": "b", "Email": "b"}']
    configure(project.folder, kafka={"servers": servers, "topics": {"crm": "people"}, "records": 6})
    send(producer, bad[0], good[0], *bad[1:], good[1])
    cut(project, 2)
    assert project.ledger.path(project.ledger.read()[0]).read_bytes().splitlines() == bad
    project.run()
    assert [state for _, state in states(project)] == ["refused", "applied"]
    assert emails(project)[["a", "b"]].tolist() == ["Zoë", "b"]


@pytest.mark.parametrize("key", [b"007", b'"007"', b'{"id": "007"}', b'{"schema": {}, "payload": {"id": "007"}}'])
def test_a_deletions_key_may_be_json(key):
    assert json.loads(line_of(key, None, "id")) == {"id": "007", "_deleted": True}


@pytest.mark.parametrize("key", [b"\0\0\0\7", b"\xff"])
def test_a_binary_key_is_no_record_and_so_is_refused(key):
    assert not isinstance(json.loads(line_of(key, None, "id")), dict)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        (None, "has no `kafka` section"),
        ({"topics": {"crn": "people"}}, "no source 'crn'"),
        ({"topics": {"crm": "people", "shop": "people"}}, "a topic of its own"),
        ({"topics": {"crm": "people"}, "client": {"colour": "red"}}, 'No such configuration property: "colour"'),
    ],
)
def test_mistaken_settings_are_a_message(project, cluster, section, message):
    configure(project.folder, kafka=section and {"servers": cluster[1], **section})
    result = invoke("consume", "--project", project.folder)
    assert result.exit_code == 1 and message in result.output
