"""The Kafka extra, against the cluster that is built into librdkafka and listens on loopback."""

import json
import time
from contextlib import closing
from itertools import islice

import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.increments import kafka
from tests.increments.arriving import emails, person, states
from tests.projects import configure, invoke

confluent = pytest.importorskip("confluent_kafka")


@pytest.fixture
def cluster():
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
