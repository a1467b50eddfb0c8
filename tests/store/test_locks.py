import fcntl

from em_pipeline.store.files import is_locked, locked


def test_locks_work_where_they_are_byte_range_locks_as_on_nfs(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", fcntl.lockf)
    with locked(tmp_path / "lock", waiting="Waiting"):
        pass
    assert not is_locked(tmp_path / "lock")
