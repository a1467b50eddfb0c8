"""A real MinIO server on loopback, started once for the session. `bucket` is the address of a new, empty bucket."""

import os
import secrets
import shutil
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.postgres_server import free_port

INSTALLED_BY_CI = Path(__file__).parent.parent / ".venv/minio/bin"
ACCESS_KEY, SECRET_KEY = "made-up-access-key", "made-up-secret-key"
SECONDS_TO_START = 60


def point_clients_at(port):
    """Without an endpoint and keys, the client would look for a cloud. So every test has them, server or not."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
        AWS_ALLOW_HTTP="true",
        AWS_ACCESS_KEY_ID=ACCESS_KEY,
        AWS_SECRET_ACCESS_KEY=SECRET_KEY,
    )


def pytest_configure():
    point_clients_at(free_port())


class Minio:
    def __init__(self, program, folder):
        self.program, self.folder, self.port = program, folder, free_port()

    def start(self):
        settings = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [self.program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.folder / "data"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)
        deadline = time.monotonic() + SECONDS_TO_START
        while not self._is_ready():
            assert self.process.poll() is None and time.monotonic() < deadline, (self.folder / "log").read_text()
            time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def restarted_afterwards(self):
        """For a test that kills the server."""
        try:
            yield
        finally:
            self.kill()
            self.start()

    def new_bucket(self):
        name = f"test-{secrets.token_hex(6)}"
        (self.folder / "data" / name).mkdir()  # on a single drive, a bucket is a folder
        return f"s3://{name}"

    def _is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"http://127.0.0.1:{self.port}/minio/health/cluster", timeout=5):
            return True
        return False


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    program = shutil.which("minio") or shutil.which("minio", path=INSTALLED_BY_CI)
    if program is None:
        pytest.skip("MinIO is not installed: no minio on the path or in .venv/minio")
    server = Minio(program, tmp_path_factory.mktemp("minio"))
    server.start()
    point_clients_at(server.port)
    yield server
    server.kill()


@pytest.fixture
def bucket(minio):
    return minio.new_bucket()
