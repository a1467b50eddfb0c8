import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from em_pipeline.core.errors import PipelineError
from em_pipeline.encoding.hub import REVISIONS, model_folder
from em_pipeline.encoding.static import BASE_MODEL

NEEDED = ["1_Pooling/config.json", "config.json", "model.safetensors", "modules.json", "tokenizer.json"]
OTHERS = ["pytorch_model.bin", "onnx/model.onnx", "openvino/config.json", "README.md"]
COMMIT = "a" * 40

# The hub's client reads its address and its cache folder once, on import.
SCRIPT = """
import sys
from em_pipeline.encoding.hub import model_folder
from em_pipeline.core.errors import PipelineError
try:
    folder = model_folder(sys.argv[1], sys.argv[2:] or None)
    print(*sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()))
except PipelineError as error:
    print(error)
assert not {"torch", "transformers"} & set(sys.modules)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.requests.append((self.path, self.headers["User-Agent"]))
        listing = {"id": "maker/tiny", "sha": COMMIT, "siblings": [{"rfilename": name} for name in NEEDED + OTHERS]}
        body = (json.dumps(listing) if self.path.startswith("/api/") else self.path).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", next((pin for pin in REVISIONS.values() if pin in self.path), COMMIT))
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(hub, cache, *files, model="maker/tiny"):
    environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(cache)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, model, *files], env=environment, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_only_what_is_needed_is_downloaded_and_only_once(hub, tmp_path):
    static = ["model.safetensors", "tokenizer.json"]
    assert fetch(hub, tmp_path, *static).split() == static
    assert fetch(hub, tmp_path).split() == NEEDED
    assert all(path.startswith(("/api/models/maker/tiny", "/maker/tiny/resolve/")) for path, _ in hub.requests)
    assert not any("torch" in agent for _, agent in hub.requests)
    hub.requests.clear()
    assert fetch(hub, tmp_path).split() == fetch(hub, tmp_path, *static).split() == NEEDED
    assert hub.requests == []


def test_the_base_model_is_fetched_at_its_pinned_commit(hub, tmp_path):
    assert fetch(hub, tmp_path, "tokenizer.json", model=BASE_MODEL).split() == ["tokenizer.json"]
    assert hub.requests and all(REVISIONS[BASE_MODEL] in path for path, _ in hub.requests)


def test_without_hub_or_cache_the_error_says_how_to_give_a_folder(hub, tmp_path):
    hub.RequestHandlerClass = lambda *arguments: None  # hangs up on every request
    message = fetch(hub, tmp_path)
    assert "maker/tiny is not a folder, is not in the cache, and could not be downloaded" in message
    assert "--encoder FOLDER" in message


def test_a_folder_is_used_as_it_is(tmp_path):
    (tmp_path / "tokenizer.json").touch()
    assert model_folder(str(tmp_path), ["tokenizer.json"]) == tmp_path
    with pytest.raises(PipelineError, match=r"has no model\.safetensors"):
        model_folder(tmp_path, ["tokenizer.json", "model.safetensors"])
    with pytest.raises(PipelineError, match=r"There is no model folder .*absent"):
        model_folder(tmp_path / "absent")
