import re
import stat

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from tests.server import Server
from tests.service.api.test_websocket import ask, open_socket
from tests.wire import refusal

FULL, READ = "full-secret", "read-secret"
ROW = {"x": [1], "y": 1}


@pytest.fixture(scope="module")
def guarded():
    with Server("--in-memory", token=FULL, read_token=READ) as server:
        yield server
        assert "secret" not in server.log


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"host": "elsewhere.example"}, "foreign_host"),
        ({"host": "127.0.0.1.elsewhere.example:8000"}, "foreign_host"),
        ({"host": "[bad"}, "foreign_host"),
        ({"origin": "http://elsewhere.example"}, "foreign_origin"),
        ({"origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"origin": "null"}, "foreign_origin"),
    ],
)
def test_on_loopback_other_sites_are_refused(server, headers, code):
    model = server.model()
    refusal(server.client.post(f"{model}/learn", json=ROW, headers=headers), 403, code)
    refusal(server.client.get(model, headers=headers), 403, code)
    assert server.get(model)["version"] == 0


def test_on_loopback_its_own_pages_and_names_are_let_in(server):
    for headers in ({"origin": server.url}, {"host": "localhost:9"}, {"host": "[::1]:9"}):
        assert server.client.get("/v1/models?limit=1", headers=headers).status_code == 200


@pytest.mark.parametrize("name", ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"])
def test_without_a_token_a_forwarded_request_is_refused(server, guarded, name):
    model, headers = server.model(), {name: "localhost"}
    refusal(server.client.post(f"{model}/learn", json=ROW, headers=headers), 403, "forwarded")
    refusal(server.client.get(model, headers=headers), 403, "forwarded")
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(server, model, additional_headers=headers)
    assert guarded.client.get("/v1/models", headers=headers).status_code == 200


def test_a_forwarded_request_for_an_allowed_host_is_let_in():
    with Server("--in-memory", allowed_hosts="models.example") as server:
        for headers, status in [
            ({"host": "models.example", "x-forwarded-for": "192.0.2.1"}, 200),
            ({"x-forwarded-host": "Models.example:443"}, 200),
            ({"forwarded": 'for=192.0.2.1;host="models.example:443";proto=https'}, 200),
            ({"x-forwarded-for": "192.0.2.1"}, 403),
            ({"x-forwarded-host": "models.example, other.example"}, 403),
            ({"host": "models.example", "forwarded": "host=other.example"}, 403),
        ]:
            assert server.client.get("/v1/models", headers=headers).status_code == status, headers


def test_a_token_guards_every_route_but_health_and_static_files(guarded):
    with httpx.Client(base_url=guarded.url, timeout=120, trust_env=False) as client:
        for path in ("/healthz", "/readyz", "/", "/docs", "/swagger/swagger-ui.css"):
            assert client.get(path).status_code == 200
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method in methods if "health" not in path and path != "/readyz" else ():
                for headers in ({}, bearer("wrong"), {"authorization": f"Basic {FULL}"}):
                    response = client.request(
                        method, re.sub("{.*?}", "a", path), headers=headers, params={"token": FULL}
                    )
                    assert (response.status_code, response.json()["code"]) == (401, "unauthorized")
                    assert response.headers["www-authenticate"] == "Bearer"


def test_the_read_only_token_reads_and_predicts_and_no_more(guarded):
    model = guarded.model("svm", kernel={"type": "rbf"})
    rows = {"X": [[0], [1], [2], [3]], "y": [0, 0, 1, 1]}
    assert "support_vectors" in guarded.post(f"{model}/fit", rows)

    def call(method, path, body=None):
        return guarded.client.request(method, model + path, json=body, headers=bearer(READ))

    for allowed in [("GET", ""), ("GET", "/trace"), ("POST", "/predict", {"x": [1]}), ("POST", "/evaluate", rows)]:
        assert call(*allowed).status_code == 200
    assert "support_vectors" not in call("GET", "/weights").json()
    for refused in [
        ("GET", "/export"), ("GET", "/sample"), ("POST", "/predict", {"x": [1], "id": 1}), ("POST", "/learn", ROW),
        ("POST", "/fit", rows), ("POST", "/labels", {"id": 1, "y": 1}), ("POST", "/clone", {"id": "copy"}),
        ("POST", "/checkpoints"), ("POST", "/checkpoints/auto-0/restore"), ("DELETE", "/checkpoints/auto-0"),
        ("DELETE", "/streams/s"), ("PUT", "/import", {}), ("PUT", "", {"algorithm": "svm"}), ("DELETE", ""),
    ]:  # fmt: skip
        refusal(call(*refused), 403, "read_only")
    assert guarded.get(model)["version"] == 1


def test_a_socket_sends_its_token_as_a_header_or_a_subprotocol(guarded):
    model = guarded.model()
    with pytest.raises(InvalidStatus, match="401"):
        open_socket(guarded, model, subprotocols=["vermis", "bearer.wrong"])
    with open_socket(guarded, model, additional_headers=bearer(FULL)) as socket:
        assert ask(socket, ROW)["learned"] == 1
    with open_socket(guarded, model, subprotocols=["vermis", f"bearer.{READ}"]) as socket:
        assert socket.subprotocol == "vermis"
        assert ask(socket, {"x": [1]})["version"] == 1
        assert [ask(socket, message)["status"] for message in (ROW, {"x": [1], "id": 1})] == [403, 403]


def test_off_loopback_a_token_is_generated_kept_private_and_required_of_local_peers_too(tmp_path):
    with Server("--host", "0.0.0.0", "--data-dir", tmp_path) as server:
        token = (tmp_path / "token").read_text().strip()
        assert f"Token: {token}" in server.log
        assert {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("token", "vermis.db")} == {0o600}
        refusal(server.client.get("/v1/models"), 401)
        server.stop()
        server.start()
        assert server.client.get("/v1/models", headers=bearer(token) | {"host": "vermis:8000"}).status_code == 200
