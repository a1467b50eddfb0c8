"""A publishing job that fails is tried again, until the writes are in output/."""

from em_pipeline.engine.live.project import LiveProject, Request
from em_pipeline.server import publisher as publishing
from tests.increments.arriving import states
from tests.projects import entity_ids
from tests.service.serving import ZELDA, wait_until


def test_a_failed_job_is_reported_and_tried_again(project, monkeypatch, caplog):
    monkeypatch.setattr(publishing, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(publishing, "FIRST_PAUSE", 1)
    (receipt,) = LiveProject(project.folder).write([Request("crm", "Z", ZELDA)])
    job = publishing.JOB
    monkeypatch.setattr(publishing, "JOB", "no_such_job")
    publisher = publishing.Publisher(project.folder)
    publisher.start()
    try:
        wait_until(lambda: "The writes are safe, but not published yet" in caplog.text)
        assert publisher.is_stuck and "with status 1" in caplog.text
        assert [state for _, state in states(project)] == ["waiting"]
        monkeypatch.setattr(publishing, "JOB", job)
        wait_until(lambda: not publisher.is_stuck)
    finally:
        publisher.stop()
    assert entity_ids(project.folder)["crm", "Z"] == str(receipt.entity_id)
    assert [state for _, state in states(project)] == ["applied"]
