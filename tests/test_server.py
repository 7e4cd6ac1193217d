"""The guards of the local server, tried on servers that the tests start on loopback."""

import json
import sys
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from lowlm import UserError
from lowlm.pages.server import LocalServer, json_route


class Text(BaseModel):
    text: str


def echo(body):
    if not body.text:
        raise UserError("The text is empty.")
    return {"text": body.text}


def start(**options):
    return LocalServer(None, [json_route("/echo", echo, Text)], max_bytes=1000, **options)


@pytest.fixture(scope="module")
def server():
    with start() as running:
        yield running


def send(server, path="/{token}/echo", body=b'{"text": "a"}', method="POST", headers=None):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request(method, path.format(token=server.token), body, headers or {})
    response = connection.getresponse()
    return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())


def test_its_own_page_is_answered(server):
    own = f"localhost:{server.port}"
    response = send(server, headers={"Host": own, "Origin": f"http://{own}"})
    assert (response.status, json.loads(response.body)) == (200, {"text": "a"})
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    assert server.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("status", "request_"),
    [
        (403, {"path": "/echo"}),
        (403, {"path": f"/{'0' * 32}/echo"}),
        (403, {"path": "/static/api.js", "method": "GET"}),
        (403, {"headers": {"Host": "site.example"}}),
        (403, {"headers": {"Host": "127.0.0.1.site.example:80"}}),
        (403, {"headers": {"Origin": "https://site.example"}}),
        (403, {"headers": {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-origin"}}),
        (403, {"headers": {"Origin": "null"}}),
        (404, {"path": "/{token}/other"}),
        (404, {"path": "/{token}/static/../settings.ini", "method": "GET"}),
        (405, {"method": "GET"}),
        (413, {"body": b" " * 1001}),
        (413, {"body": b" " * 20_000_000}),
        (422, {"body": b"not JSON"}),
        (422, {"body": b"\xff"}),
        (422, {"body": rb'{"text": "\ud800"}'}),
        (422, {"body": b'{"text": 3}'}),
        (400, {"body": b'{"text": ""}'}),
    ],
)
def test_a_refusal_has_a_status_and_a_sentence(server, status, request_):
    response = send(server, **request_)
    assert response.status == status
    assert json.loads(response.body)["error"].endswith(".")


def test_a_body_that_states_no_length_is_limited_too(server):
    assert send(server, body=iter([b" " * 2000])).status == 413


def test_the_shared_files_are_served_as_what_they_are(server):
    assert "text/javascript" in send(server, "/{token}/static/api.js", None, "GET").headers["Content-Type"]


def test_a_port_in_use_is_the_users_to_change(server):
    with pytest.raises(UserError, match="--port"):
        start(port=server.port)


def test_stopping_calls_back_once_and_frees_the_port():
    calls = []
    with start(token="", on_stop=lambda: calls.append(1)) as first:
        assert send(first, "/echo").status == 200
    first.stop()
    with start(port=first.port) as second:
        assert send(second).status == 200
    assert calls == [1]


def test_in_colab_the_page_goes_through_its_proxy(monkeypatch):
    frames = []
    output = SimpleNamespace(serve_kernel_port_as_iframe=lambda port, path, height: frames.append((port, path)))
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "google.colab.output", output)
    with start() as server:
        assert "iframe" not in server._repr_html_()
        assert frames == [(server.port, f"/{server.token}/")]
        proxied = {"Host": "kernel.example", "Origin": "https://proxy.example"}
        assert send(server, headers=proxied | {"Sec-Fetch-Site": "same-origin"}).status == 200
        assert send(server, headers=proxied | {"Sec-Fetch-Site": "cross-site"}).status == 403
        assert send(server, "/echo", headers=proxied | {"Sec-Fetch-Site": "same-origin"}).status == 403
