"""Whatever happens to a writer or to the server, what was acknowledged stays, and nothing counts twice."""

import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from em_pipeline import PipelineError, Project
from em_pipeline.engine.live.errors import NotNowError
from em_pipeline.engine.live.project import LiveProject, Request
from em_pipeline.reading.bucket import Bucket, ConflictError
from em_pipeline.store.journal import Entry, Write
from em_pipeline.store.remote import lease, storage
from em_pipeline.store.remote.lease import Lease
from em_pipeline.store.remote.pointer import read_pointer
from em_pipeline.store.sections import LABELS, SECTIONS
from tests.increments.arriving import emails, person, states, write
from tests.minio_server import ACCESS_KEY, SECRET_KEY
from tests.projects import configure, contents, entity_ids, invoke
from tests.storage.support import answer, answered, lasting, objects

# Runs a command in a fork for each folder. The fork kills itself at the first request to the bucket that `dies` picks.
KILLED = """
import os, signal, sys
{imports}
from em_pipeline.api.project import Project
from em_pipeline.reading.bucket import Bucket
from em_pipeline.store.remote import lease

lease.LEASE_SECONDS = 0.2
lease.Lease._keep_renewing = lambda self: None  # so that each fork makes the same requests

def watched(method):
    def request(*arguments):
        requests.append((method.__name__, arguments[1]))
        if {dies}:
            os.kill(os.getpid(), signal.SIGKILL)
        return method(*arguments)
    return request

for number, folder in enumerate(sys.argv[1:]):
    if not os.fork():
        project, requests = Project(folder), []
        for name in ("write", "replace", "delete"):
            setattr(Bucket, name, watched(getattr(Bucket, name)))
        {command}
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def exits(folders, **parts):
    said = subprocess.check_output([sys.executable, "-c", KILLED.format(**parts), *folders], text=True)
    return [int(line) for line in said.split()]


def has_no_garbage(project, address):
    return len(objects(address)) == len(set(lasting(project.folder).values())) + len(SECTIONS) + 1


def test_answers_given_at_once_in_several_containers_are_all_kept(stored, elsewhere):
    names = [[f"{writer}-{number}" for number in range(4)] for writer in range(3)]

    def answer_each(project, own):
        for name in own:
            project.answers.add([answer(name)])

    with stored.store.lock(), ThreadPoolExecutor() as pool:  # a run holds nobody up
        list(pool.map(answer_each, [stored, Project(elsewhere()), Project(elsewhere())], names))
    assert sorted(answered(Project(elsewhere()))) == [name for own in names for name in own]


def test_a_second_writer_waits_for_as_long_as_the_first_lives(stored, elsewhere, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1)
    other = Project(elsewhere())
    second = threading.Thread(target=other.answers.add, args=[[answer("second")]])
    with stored.storage.lock(LABELS):
        assert other.storage.is_busy(LABELS)
        second.start()
        time.sleep(2 * lease.LEASE_SECONDS)
        stored.answers.path.write_text(answer("first").model_dump_json() + "\n")
    second.join()
    assert answered(Project(elsewhere())) == ["first", "second"]


def test_a_writer_that_was_taken_for_dead_changes_nothing(stored, elsewhere, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(Lease, "_keep_renewing", lambda self: None)
    with pytest.raises(PipelineError, match="another writer took over"), stored.storage.lock(LABELS):
        Project(elsewhere()).answers.add([answer("second")])
        stored.answers.path.write_text(answer("late").model_dump_json() + "\n")
    assert answered(Project(elsewhere())) == answered(Project(stored.folder)) == ["second"]


def test_a_write_whose_reply_is_lost_counts_once(stored, elsewhere, monkeypatch):
    replace, replies = Bucket.replace, iter([False, True] * 3)

    def unanswered(*arguments):
        replace(*arguments)
        if not next(replies):
            raise ConflictError("as the repeated request is told")

    monkeypatch.setattr(Bucket, "replace", unanswered)
    stored.answers.add([answer("once")])
    assert answered(Project(elsewhere())) == ["once"]


def test_a_kill_at_any_request_keeps_an_answer_or_drops_it_whole(stored, address, elsewhere):
    stored.answers.add([answer("before")])
    folders = [elsewhere() for _ in range(8)]
    ends = exits(
        folders,
        imports="from tests.storage.support import answer",
        dies="len(requests) > number",
        command="project.answers.add([answer(str(number))])",
    )
    assert ends[0] == -signal.SIGKILL and ends[-1] == 0
    stored.answers.add([answer("after")])
    before, *kept, after = answered(stored)
    assert (before, after) == ("before", "after")
    assert kept == [str(number) for number in range(int(kept[0]), len(folders))]
    assert 0 < int(kept[0]) < ends.index(0)  # some were killed before their commit, and some after
    assert [answered(Project(folder)) for folder in folders] == [answered(stored)] * len(folders)
    assert has_no_garbage(stored, address)


def test_a_partition_is_applied_once_through_kills_in_its_commit(stored, address, elsewhere, first_run, tmp_path):
    file = write(tmp_path / "day.csv", person(stored, 0, _deleted="true"), person(stored, 1, id="new", email="new"))
    is_committing = "len(list(project.store.folder.glob('manifests/*'))) > 1"
    ends = exits(
        [elsewhere(), elsewhere()],
        imports="import dagster, faiss, gensim, em_pipeline.definitions",
        dies=f"{is_committing} and requests[-1][0] == ['write', 'delete'][number]",  # before the commit, then after
        command=f"project.apply({str(file)!r}, 'crm')",
    )
    assert ends == [-signal.SIGKILL] * 2
    time.sleep(0.2)
    assert "and was killed" in invoke("status", "--project", last := elsewhere()).output
    assert not (project := Project(last)).apply(file, "crm").changed
    assert states(project) == [("crm/day.csv", "applied")]
    assert project.generation == 2 and emails(project)["new"] == "new"
    assert entity_ids(last)["shop"].equals(entity_ids(first_run)["shop"])
    assert has_no_garbage(project, address)


def test_a_move_that_is_cut_short_leaves_no_half_project(folder, address, elsewhere, monkeypatch):
    before, write_object = lasting(folder), Bucket.write
    configure(folder, storage=address)

    def failing(bucket, name, content):
        if name.startswith("objects/labels"):
            raise KeyboardInterrupt
        write_object(bucket, name, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Bucket, "write", failing)
        Project(folder)
    assert objects(address) and read_pointer(Bucket(address)) is None
    Project(folder)
    assert lasting(Project(elsewhere()).folder) == before


def test_the_server_goes_away_in_a_commit(stored, minio, elsewhere, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(storage, "SECONDS_BETWEEN_LOOKS", 0)
    file, commit = write(tmp_path / "day.csv", person(stored, 1, id="new", email="new")), Lease.commit
    before, reader = contents(stored.folder / "output"), Project(elsewhere())

    def abandoned(self, listing):
        if len(list(stored.folder.glob("store/manifests/*"))) > 1:
            minio.kill()
        commit(self, listing)

    with minio.restarted_afterwards(), monkeypatch.context() as patch:
        patch.setattr(Lease, "commit", abandoned)
        with pytest.raises(PipelineError, match="the server cannot be reached"):
            stored.apply(file, "crm")
        with pytest.raises(PipelineError, match="the server cannot be reached"):
            reader.answers.add([answer("refused")])
        assert stored.generation == reader.generation == 1
        assert "using what was last fetched" in caplog.text
        assert contents(stored.folder / "output") == before
    assert stored.backfill().changed
    assert emails(later := Project(elsewhere()))["new"] == "new" and answered(later) == []


def test_served_writes_outlive_their_container(stored, elsewhere):
    journal, other = stored.ledger.journal, Project(elsewhere())
    with journal.served():
        assert other.ledger.journal.is_served
        with journal.lock():
            journal.append(Entry(writes=[Write("crm", "new", {"id": "new", "email": "new"})]))
    Project(elsewhere()).ledger.take_in_writes()
    later = Project(elsewhere())
    assert [state for _, state in states(later)] == ["waiting"] and not later.ledger.journal.has_entries


def test_served_writes_are_to_be_sent_again_while_the_server_is_away(stored, minio):
    live = LiveProject(stored.folder)
    requests = [Request("crm", id, {"email": f"{id}@example.org"}) for id in ("one", "other")]
    with minio.restarted_afterwards():
        minio.kill()
        assert list(map(type, live.write(requests))) == [NotNowError, NotNowError]
    assert [receipt.outcome for receipt in live.write(requests)] == ["added", "added"]


def test_a_server_that_ignores_conditions_is_refused(folder, address, monkeypatch):
    monkeypatch.setattr(Bucket, "replace", lambda bucket, name, content, version: bucket.write(name, content))
    configure(folder, storage=address)
    with pytest.raises(PipelineError, match="ignores conditional writes"):
        Project(folder)
    assert objects(address) == {}


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("AWS_SECRET_ACCESS_KEY", "a-wrong-secret", "access was denied"),
        ("AWS_ACCESS_KEY_ID", "a-wrong-key", "access was denied"),
        ("AWS_SESSION_TOKEN", "a-wrong-token", "access was denied"),
        ("AWS_ALLOW_HTTP", "false", "set AWS_ALLOW_HTTP=true"),
        ("BUCKET", "missing", "there is no such bucket"),
    ],
)
def test_a_refusal_names_its_cause_and_no_credential(folder, bucket, monkeypatch, variable, value, cause):
    monkeypatch.setenv("BUCKET", bucket.removeprefix("s3://"))
    monkeypatch.setenv(variable, value)
    configure(folder, storage="s3://${BUCKET}/customers")
    with pytest.raises(PipelineError, match=cause) as raised:
        Project(folder)
    told = "".join(traceback.format_exception(raised.value))
    assert not [secret for secret in (ACCESS_KEY, SECRET_KEY, "a-wrong-", "<Error>") if secret in told]
