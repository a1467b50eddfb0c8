import re
import signal

from em_pipeline import Project
from tests.projects import invoke, start
from tests.servers import request


def post(port, action, body, **headers):
    return request(port, "POST", f"/api/{action}", body, **headers)


def an_answer(port):
    question = post(port, "question", {})[1]["question"]
    return {"left": question["left"], "right": question["right"], "label": "same"}


def test_only_the_servers_own_page_is_answered(server, awkward):
    port, answer = server.port, an_answer(server.port)
    assert server.host == "127.0.0.1"
    strangers = [
        {"Host": f"other.example:{port}"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
    ]
    assert [post(port, "answer", answer, **headers)[0] for headers in strangers] == [403] * len(strangers)
    assert post(port, "answer", answer, **{"Content-Type": "text/plain"})[0] == 415
    assert Project(awkward).answers.read() == []
    assert post(port, "answer", answer, Host="localhost:9000", Origin="http://localhost:9000")[0] == 200


def test_a_bad_request_gets_a_message_and_saves_nothing(server, awkward):
    port, answer = server.port, an_answer(server.port)
    for action, body, message in [
        ("answer", "{", "not JSON"),
        ("answer", answer | {"label": "maybe"}, "not the arguments of answer"),
        ("answer", answer | {"left": ["crm", "nobody"]}, "crm has no record with the id 'nobody'"),
        ("answer", answer | {"left": answer["right"]}, "given twice"),
        ("take_back", {"step": "none"}, "no longer in"),
        ("split", {"records": []}, "from one entity"),
        ("split", {"records": [["crm", "007"]]}, "at least one record"),
        ("join", {"left": answer["left"], "right": answer["left"]}, "in one entity already"),
        ("_load", {}, "no such action"),
    ]:
        status, reply = post(port, action, body)
        assert status >= 400
        assert message in reply["error"]
    assert Project(awkward).answers.read() == []
    assert request(port, "GET", "/%2e%2e/app.py")[0] == 404
    assert f"Port {port} is in use" in invoke("review", "--project", awkward, "--port", port).output


def test_the_command_serves_without_heavy_libraries_and_stops_on_ctrl_c(awkward, monkeypatch, tmp_path):
    for heavy in ("dagster", "torch", "lightgbm", "great_expectations"):
        (tmp_path / f"{heavy}.py").write_text("raise ImportError('too slow for the first question')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    process = start(
        "review", "--project", awkward, "--port", 0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    try:
        port = int(re.search(r"http://127.0.0.1:(\d+)/", process.stdout.readline())[1])
        assert post(port, "answer", an_answer(port))[1]["same"] == 1
        process.send_signal(signal.SIGINT)
        assert "All answers are saved" in process.communicate(timeout=30)[0]
        assert process.returncode == 0
    finally:
        process.kill()


def test_options_that_do_not_go_together_are_refused(awkward_run):
    assert "only one of" in invoke("review", "--project", awkward_run, "--port", 0, "--export", "x.csv").output
    assert "--count goes with --export" in invoke("review", "--project", awkward_run, "--count", 3).output
