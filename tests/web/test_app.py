import errno
from urllib.request import urlopen

import pytest
from fastapi import Depends
from pydantic import BaseModel

from em_pipeline import PipelineError
from em_pipeline.web.app import guarded_app
from em_pipeline.web.callers import ANY_HOST, Callers
from em_pipeline.web.errors import json_only
from em_pipeline.web.serving import Server
from tests.servers import request, serving

PRIVATE = "Ada Quill"
FAULTS = {"user": PipelineError("Run first."), "disk": OSError(errno.ENOSPC, ""), "bug": KeyError(PRIVATE)}


class Person(BaseModel):
    age: int


@pytest.fixture(scope="module")
def server():
    app = guarded_app(Callers(), longest_body=100)

    @app.post("/people", dependencies=[Depends(json_only)])
    def add(person: Person):
        return person

    @app.get("/faults/{name}")
    def fail(name: str):
        raise FAULTS[name]

    with serving(app) as server:
        yield server


def post(server, body, **headers):
    return request(server.port, "POST", "/people", body, **headers)


def test_only_local_programs_and_the_servers_own_pages_are_answered(server):
    strangers = [
        {"Host": f"other.example:{server.port}"},
        {"Host": "localhost.other.example", "Origin": "http://localhost.other.example"},
        {"Origin": "https://other.example"},
        {"Origin": f"http://127.0.0.1:{server.port + 1}"},
        {"Origin": "null"},
    ]
    assert [post(server, {"age": 1}, **headers)[0] for headers in strangers] == [403] * len(strangers)
    assert post(server, {"age": 1}, Host="localhost:9000", Origin="http://localhost:9000") == (200, {"age": 1})
    assert server.host == "127.0.0.1"
    assert "frame-ancestors 'none'" in urlopen(f"{server.url}openapi.json").headers["Content-Security-Policy"]


def test_more_hosts_and_origins_can_be_allowed():
    callers = Callers(hosts=["em.example"], origins=["https://crm.example"], loopback_origins=True)
    hosts = {"em.example:80": True, "EM.example": True, "[::1]:8": True, "emxexample": False, "a.em.example": False}
    assert {host: callers.allows_host(host) for host in hosts} == hosts
    origins = {"https://crm.example": True, "http://localhost:3333": True, "http://localhost.example": False}
    assert {origin: callers.allows_origin(origin, "em.example") for origin in origins} == origins
    assert Callers(hosts=[ANY_HOST]).allows_host("any.example")


def test_a_long_body_is_refused_whether_or_not_its_length_is_given(server):
    for body in (b" " * 101, iter([b" " * 60, b" " * 60])):
        assert post(server, body) == (413, {"error": "A request may hold at most 100 bytes."})


def test_errors_are_json_and_no_value_is_repeated_or_logged(server, caplog):
    for (status, reply), expected, words in [
        (post(server, {"age": PRIVATE}), 400, "`age`: Input should be a valid integer"),
        (post(server, {"name": PRIVATE}), 400, "`age` is missing"),
        (post(server, f'{{"{PRIVATE}'), 400, "not JSON"),
        (post(server, {"age": 1}, **{"Content-Type": "text/plain"}), 415, "Send JSON"),
        (request(server.port, "GET", "/nowhere"), 404, "Not Found"),
        (request(server.port, "GET", "/faults/user"), 409, "Run first"),
        (request(server.port, "GET", "/faults/disk"), 503, "No space left"),
        (request(server.port, "GET", "/faults/bug"), 500, "fault in em-pipeline"),
    ]:
        assert status == expected
        assert words in reply["error"]
        assert PRIVATE not in reply["error"]
    assert "KeyError" in caplog.text
    assert PRIVATE not in caplog.text


def test_a_busy_port_is_told(server):
    with pytest.raises(PipelineError, match=f"Port {server.port} is in use. Choose another with --port"):
        Server(server.port)
