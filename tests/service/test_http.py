"""The requests, against one server in a process of its own. Each test writes records that no other looks at."""

import json
import os
import shutil
import threading

import numpy as np
import pandas as pd
import pytest
import reconciler

from em_pipeline import Project
from em_pipeline.config.service import ServiceSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.records.kinds.kind import Reading
from em_pipeline.records.kinds.person import FAMILY, GIVEN
from em_pipeline.records.schema import Field
from em_pipeline.server.access import Access
from em_pipeline.server.candidates import name_cells
from tests.projects import configure, entity_ids, invoke, read
from tests.service.serving import ZELDA, ZELDA_IN_THE_SHOP, crm_record, served, stranger

TOKEN = "a-token-for-these-tests"


@pytest.fixture(scope="module")
def folder(first_run, tmp_path_factory):
    folder = shutil.copytree(first_run, tmp_path_factory.mktemp("served") / "project", symlinks=True)
    configure(folder, service={"origins": ["https://crm.example"], "hosts": ["match.example"]})
    return folder


@pytest.fixture(scope="module")
def client(folder):
    # With the project's lock taken nothing is published, as during a long run.
    with Project(folder).store.lock(), served(folder, env=os.environ | {"EM_PIPELINE_TOKEN": TOKEN}) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield client
    said = client.process.stdout.read()
    assert client.process.returncode == 0
    assert said == "All writes are saved. The next `em-pipeline run` or `serve` brings the newest to output/.\n"


def test_signing_up_a_customer(client):
    assert client.ask("POST", "/match", {"record": ZELDA}) == {"entities": [], "possible": []}
    added = client.ask("PUT", "/records/crm/Z%2F1 ü", ZELDA)
    entity_id = added["entity_id"]
    assert added == {"entity_id": entity_id, "source": "crm", "id": "Z/1 ü", "outcome": "added"}
    assert client.ask("PUT", "/records/crm/Z/1 ü", ZELDA) == added | {"outcome": "unchanged"}

    (found,) = client.ask("POST", "/match", {"record": ZELDA_IN_THE_SHOP, "source": "shop"})["entities"]
    assert (found["entity_id"], found["source"], found["id"]) == (entity_id, "crm", "Z/1 ü")
    sent = ZELDA_IN_THE_SHOP | {"postcode": 80221, "mobile": None, "Customer ID": "Z2"}
    assert client.ask("PUT", "/records/shop/Z2", sent)["entity_id"] == entity_id
    assert client.ask("GET", "/records/shop/Z2")["record"] == ZELDA_IN_THE_SHOP | {"mobile": ""}
    entity = client.ask("GET", f"/entities/{entity_id}")
    assert [member["id"] for member in entity["members"]] == ["Z/1 ü", "Z2"]
    assert (entity["golden"]["name"], entity["golden"]["record_count"]) == (ZELDA["name"], 2)

    for key in ("crm/Z/1 ü", "shop/Z2"):
        assert client.ask("DELETE", f"/records/{key}")["entity_id"] == entity_id
        assert [client.request(method, f"/records/{key}").status_code for method in ("GET", "DELETE")] == [404, 404]
    assert client.get(f"/entities/{entity_id}").status_code == 410
    assert client.ask("POST", "/match", {"record": ZELDA})["entities"] == []


def test_one_person_sent_by_many_at_once_is_one_entity(client):
    replies = []

    def send(number):
        replies.append(client.ask("PUT", f"/records/crm/twin{number % 4}", stranger(0)))

    senders = [threading.Thread(target=send, args=[number]) for number in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, senders))
    assert len({reply["entity_id"] for reply in replies}) == 1
    assert sorted(reply["outcome"] for reply in replies) == ["added"] * 4 + ["unchanged"] * 4


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "told"),
    [
        ("PUT", "/records/crn/1", '{"name": "Secret"}', 404, "The sources are: crm, shop"),
        ("PUT", "/records/crm/1", '{"nme": "Secret"}', 400, "Did you mean `name`"),
        ("PUT", "/records/crm/1", '{"name": "Secret", "id": "2"}', 400, "differs from the id"),
        ("PUT", "/records/crm/1", '{"name": "Secret", "NAME": "b"}', 400, "Two keys"),
        ("PUT", "/records/crm/%20", '{"name": "Secret"}', 400, "blank"),
        ("PUT", "/records/crm/M%FCller", '{"name": "Secret"}', 400, "address is not UTF-8"),
        ("PUT", "/records/crm/1", "{}", 400, "no values"),
        ("PUT", "/records/crm/1", '["Secret"]', 400, "must be a JSON object"),
        ("PUT", "/records/crm/1", '{"name": "Secret', 400, "not JSON"),
        ("PUT", "/records/crm/1", b'{"name": "Secret\xff"}', 400, "not UTF-8"),
        ("PUT", "/records/crm/1", '{"name": "Secret\\ud83d"}', 400, "half of a character"),
        pytest.param("PUT", "/records/crm/1", '{"name": ' + "[" * 9000 + "]" * 9000 + "}", 400, "nested", id="deep"),
        pytest.param("PUT", "/records/crm/1", json.dumps({"name": "Secret" * 50_000}), 413, "at most", id="long"),
        ("POST", "/match", '{"name": "Secret"}', 400, "`record` is missing"),
        ("POST", "/match", '{"record": {"nme": "Secret"}}', 400, "Did you mean `name`"),
        ("POST", "/match", '{"record": {"dob": "Secret"}, "source": "crm"}', 400, "crm has no column 'dob'"),
        ("GET", "/entities/x", None, 400, "`id`"),
        ("GET", f"/entities/{10**30}", None, 404, "no entity"),
        ("POST", "/reconcile", {"queries": '{"q": {"limit": 1}}'}, 400, "needs `query` or `properties`"),
        ("POST", "/reconcile", {"queries": json.dumps({key: {} for key in range(51)})}, 413, "at most 50"),
    ],
)
def test_a_bad_request_is_told_why_and_changes_nothing(client, method, path, body, status, told):
    before = client.ask("GET", "/health")
    reply = client.request(method, path, data=body)
    assert reply.status_code == status
    assert told in reply.json()["error"]
    assert "Secret" not in reply.text
    assert client.ask("GET", "/health") == before


def test_who_is_answered(client):
    def status(path="/entities/1", **headers):
        return client.get(path, headers=headers).status_code

    assert [status(Authorization=given) for given in (None, "Bearer wrong", "Basic ?", TOKEN)] == [401] * 4
    assert [status(f"/reconcile{rest}", Authorization=None) for rest in ("?queries={}", "/properties")] == [401] * 2
    assert [status(path, Authorization=None) for path in ("/health", "/reconcile", "/openapi.json")] == [200] * 3
    assert [status(Host=host) for host in ("match.example", "localhost:1", "other.example")] == [200, 200, 403]
    origins = {"https://crm.example": True, "http://localhost:3333": True, "https://x.example": False}
    for origin, is_allowed in origins.items():
        asked = {"Origin": origin, "Access-Control-Request-Method": "PUT", "Authorization": None}
        preflight = client.options("/records/crm/1", headers=asked)
        for reply in preflight, client.get("/entities/0", headers={"Origin": origin}):
            assert reply.headers.get("Access-Control-Allow-Origin") == (origin if is_allowed else None)
            assert (reply.status_code != 403) == is_allowed


def test_the_description_has_every_request(client):
    paths = client.ask("GET", "/openapi.json")["paths"]
    assert {"/match", "/entities/{id}", "/health", "/reconcile"} < paths.keys()
    assert paths["/records/{source}/{id}"].keys() == {"get", "put", "delete"}


def test_a_second_service_is_refused(client, folder):
    assert "already running" in invoke("serve", "--project", folder, "--port", 0).output


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "match.example"])
def test_another_address_needs_a_token(host, folder, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("It tried to listen."))
    monkeypatch.delenv("EM_PIPELINE_TOKEN", raising=False)
    refused = invoke("serve", "--project", folder, "--host", host)
    assert (refused.exit_code, "Set EM_PIPELINE_TOKEN" in refused.output) == (1, True)
    monkeypatch.setenv("EM_PIPELINE_TOKEN", "short")
    with pytest.raises(PipelineError, match="too easy"):
        Access.of(host, ServiceSettings())
    monkeypatch.setenv("EM_PIPELINE_TOKEN", TOKEN)
    assert Access.of(host, ServiceSettings()).callers.allows_host(f"[{host}]" if ":" in host else host)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_real_client_reconciles_a_column(client, folder, monkeypatch):
    monkeypatch.setattr(np, "NaN", np.nan, raising=False)  # which this client uses for a row without candidates
    monkeypatch.setattr(reconciler.webutils.http, "trust_env", False)
    crm = read(folder / "crm.csv")
    crm = crm[(crm != "").all(axis="columns")].drop_duplicates("name", keep=False)[:12]
    names = pd.concat([crm["name"].str.upper(), pd.Series({-1: "Qqq"})])
    known = entity_ids(folder)["crm"][crm["id"]].tolist()
    address = client.url.replace("//", f"//user:{TOKEN}@") + "/reconcile"

    by_name = reconciler.reconcile(names, top_res=1, reconciliation_endpoint=address)
    assert by_name["id"].tolist()[:12] == known
    assert not by_name["match"].iloc[12]
    more = {"dob": crm["birth_date"], "email": crm["email"], "address": crm["address"]}
    in_full = reconciler.reconcile(names[:12], "entity", property_mapping=more, reconciliation_endpoint=address)
    assert (in_full["id"].tolist(), in_full["match"].all()) == (known, True)


def test_the_manifest_leads_to_properties_and_golden_values(client, folder):
    manifest = client.ask("GET", "/reconcile")
    assert manifest["versions"] == ["0.2"]

    def at(service, query=""):
        return client.ask("GET", service["service_url"].removeprefix(client.url) + service["service_path"] + query)

    assert [one["id"] for one in at(manifest["suggest"]["property"], "?prefix=MAIL")["result"]] == ["email", "e_mail"]
    assert {"id": "city", "name": "city"} in at(manifest["extend"]["propose_properties"])["properties"]
    entity_id = entity_ids(folder)["crm"].iloc[0]
    extend = {"ids": [entity_id, "none"], "properties": [{"id": "city"}]}
    rows = client.post("/reconcile", data={"extend": json.dumps(extend)}).json()["rows"]
    assert rows == {entity_id: {"city": [{"str": crm_record(folder, 0)["city"]}]}, "none": {"city": []}}


@pytest.mark.parametrize("name", ["Mary Ann Lee", "Lee, Mary Ann"])
def test_a_name_is_split_where_the_project_has_it_in_two_columns(name):
    reading = Reading(kind="person", roles={"last": FAMILY, "first": GIVEN})
    field = Field(name="name", kind="person", readings={"crm": reading}, parts={})
    assert name_cells(field, name) == {"crm.first": "Mary Ann", "crm.last": "Lee"}
