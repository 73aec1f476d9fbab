"""Setpoint's replies beside a real API server's: Status objects, lists' metadata, and what a bare token may read."""

import subprocess
import time
from base64 import b64encode

import pytest
from server import NAMESPACE
from test_differential import servers  # noqa: F401

MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"


@pytest.fixture
def both(servers):  # noqa: F811
    return servers


def outline(value):
    """With its keys in order, and without what is worded or numbered differently."""
    if isinstance(value, dict):
        return [(key, key in ("message", "uid") or outline(inner)) for key, inner in value.items()]
    return list(map(outline, value)) if isinstance(value, list) else value


def named(name, **metadata):
    return {"metadata": {"name": name, **metadata}}


@pytest.mark.parametrize("path", [MAPS, LEASES])
def test_a_status_has_the_same_fields_in_the_same_order(both, path):
    requests = [
        ("GET", f"{path}/absent"),
        ("POST", path, named("twice")),
        ("PUT", f"{path}/twice", named("twice", resourceVersion="1")),
        ("POST", path, named("Not a name")),
        ("POST", path.replace(NAMESPACE, "absent"), named("a")),
        ("POST", f"{path}/twice", named("twice")),
        ("GET", f"{path}/twice/absent/too"),
        ("DELETE", f"{path}/twice"),
    ]
    for server in both:
        assert server.send("POST", path, named("twice"))[0] == 201
    for request in requests:
        ours, theirs = (server.send(*request) for server in both)
        assert (ours[0], outline(ours[1])) == (theirs[0], outline(theirs[1])), request


def test_a_page_says_how_many_remain_unless_it_has_a_selector(both):
    def remaining(server, query):
        counts, token = [], ""
        while token is not None:
            metadata = server.send("GET", f"{MAPS}?limit=2&continue={token}{query}")[1]["metadata"]
            token = metadata.get("continue")
            counts.append(metadata.get("remainingItemCount"))
        return counts

    for server in both:
        for name in "abcde":
            server.send("POST", MAPS, named(name, labels={"a": "b"}))
        assert [remaining(server, ""), remaining(server, "&labelSelector=a")] == [[3, 1, None], [None] * 3]


def test_any_token_may_ask_what_the_server_is_and_no_more(both):
    for server in both:
        token = server.send("POST", f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default/token", {"spec": {}})
        own, server.headers = server.headers, {"Authorization": f"Bearer {token[1]['status']['token']}"}
        codes = [
            server.send("GET", it)[0] for it in ("/version", "/api", "/apis/apps/v1", "/openapi/v3", "/metrics", MAPS)
        ]
        server.headers = own
        assert codes == [200] * 4 + [403] * 2


def test_a_connection_outlasts_a_refusal_that_came_before_the_body(both):
    def slowly():
        time.sleep(0.2)
        yield b"{}"

    for server in both:
        for _ in range(2):
            headers = server.headers | {"Content-Length": "2"}
            server.connection.request("POST", "/apis/absent.test/v1/things", slowly(), headers)
            reply = server.connection.getresponse()
            assert (reply.status, bool(reply.read())) == (404, True)


def test_a_signing_request_can_be_approved_and_then_not_denied(both):
    command = "openssl req -new -newkey rsa:2048 -nodes -keyout /dev/null -subj /CN=a"
    spec = {"request": b64encode(subprocess.check_output(command.split())).decode()}
    spec |= {"signerName": "example.test/a", "usages": ["client auth"]}
    path = "/apis/certificates.k8s.io/v1/certificatesigningrequests"

    def decide(server, verdict):
        return server.send(
            "PATCH", f"{path}/a/approval", {"status": {"conditions": [{"type": verdict, "status": "True"}]}}
        )[0]

    for server in both:
        assert server.send("POST", path, named("a") | {"spec": spec})[0] == 201
        assert [decide(server, "Approved"), decide(server, "Denied")] == [200, 422]
