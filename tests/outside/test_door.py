"""The front door, with curl, OpenSSL, pebble and Python's clients; and what a restart of the daemon does to traffic."""

import json
import os
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import eventually
from door import Door, Traffic, app
from machine import Load, fetch, free_port, machine_of, named

ROUNDS = 20


@pytest.fixture
def door():
    with machine_of("user") as machine:
        yield Door(machine)
        machine.attempt("setpoint", "down")
        eventually(lambda: machine.processes() == {})


def to(service, port=8000):
    return {"service": {"name": service, "port": {"number" if isinstance(port, int) else "name": port}}}


def ingress(name, *rules, **spec):
    paths = [
        {"host": host, "http": {"paths": [{"path": path, "pathType": kind, "backend": backend}]}}
        for host, path, kind, backend in rules
    ]
    return named("Ingress", name, "networking.k8s.io/v1", spec={"rules": paths} | spec)


def test_hosts_paths_classes_and_what_it_says_of_the_rest(door):
    machine = door.machine
    machine.declare(
        *(app(name) for name in "abc"),
        app("off", stopped=True),
        ingress(
            "main",
            ("shop.test", "/", "Prefix", to("a")),
            ("shop.test", "/api", "Prefix", to("b", "http")),
            ("shop.test", "/api/one", "Exact", to("c")),
            ("*.shop.test", "/", "ImplementationSpecific", to("b")),
            ("off.test", "/", "Prefix", to("off")),
            ("typo.test", "/", "Prefix", to("nothing")),
        ),
        named("IngressClass", "traefik", "networking.k8s.io/v1", spec={"controller": "traefik.io/ingress-controller"}),
        ingress("theirs", ("theirs.test", "/", "Prefix", to("a")), ingressClassName="traefik"),
    )
    door.start("--access-log", "access.log")
    door.settle()
    asked = ["SHOP.test:1 /apix", "shop.test /api/x?y", "shop.test /api/one", "x.shop.test /", "y.x.shop.test /"]
    assert [door.served_by(*it.split()) for it in asked] == ["a", "b", "c", "b", 404]
    assert door.served_by("theirs.test") == 404 and not machine.get("ingress", "theirs")["status"]["loadBalancer"]
    address = machine.get("ingress", "main")["status"]["loadBalancer"]["ingress"]
    assert address == [{"ip": "127.0.0.1", "ports": [{"port": door.port, "protocol": "TCP"}]}]
    assert (door.served_by("off.test"), door.served_by("shop.test", "/die")) == (503, 502)
    assert "off has no ready Pod" in door.ask("off.test").text and "no Service nothing" in machine.event("NoBackend")

    machine.declare(named("Ingress", "rest", "networking.k8s.io/v1", spec={"defaultBackend": to("c")}), file="rest")
    eventually(lambda: door.served_by("anything.test") == "c")
    lines = eventually(lambda: [json.loads(line) for line in machine.lines("access.log")])
    assert [(it["host"], it["path"], it["status"]) for it in lines[:2]] == [
        ("SHOP.test:1", "/apix", 200),
        ("shop.test", "/api/x", 200),
    ]


def test_hazard_a_client_forges_no_header_and_passes_no_limit(door):
    door.machine.declare(app("a", host="a.test"))
    door.start()
    door.settle()
    forged = ["X-Forwarded-For", "X_Forwarded_For", "X-Forwarded-Proto", "X-Forwarded-Ssl", "X-Real-IP", "Forwarded"]
    sent = dict.fromkeys([*forged, "Hop"], "forged") | {"Connection": "X-Forwarded-For, Hop", "Kept": "yes"}
    got = json.loads(door.ask("a.test", **sent).text)["headers"]
    assert "forged" not in str(got)
    wanted = [["x-forwarded-for", "127.0.0.1"], ["x-forwarded-proto", "http"], ["host", "a.test"], ["kept", "yes"]]
    assert [it for it in wanted if it not in got] == []

    assert door.raw(b"GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n") == 400
    assert door.raw(b"GET /public/%2e%2e/admin HTTP/1.1\r\nHost: a.test\r\n\r\n") == 400
    assert door.raw(b"CONNECT a.test:80 HTTP/1.1\r\nHost: a.test\r\n\r\n") == 400
    assert door.raw(b"GET / HTTP/1.1\r\nHost: a.test\r\nBig: " + b"x" * 70_000) == 431


def test_both_bodies_stream(door):
    door.machine.declare(app("a", host="a.test"))
    door.start()
    door.settle()
    with socket.create_connection(("127.0.0.1", door.port), timeout=60) as client:
        client.sendall(b"PUT / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n")
        for word in (b"first", b"later"):
            client.sendall(b"5\r\n%s\r\n" % word)
            got = b""
            while word not in got:
                got += client.recv(4096) or pytest.fail(f"it ended after {got}")
    large = "x" * (20 << 20)
    assert json.loads(door.ask("a.test", method="POST", body=large).text)["body"] == large


def test_with_no_flag_a_host_is_a_bookmark_with_a_local_certificate_and_http2(door):
    machine = door.machine
    machine.declare(app("a", host="a.localhost"), app("b", host="b.localhost", tls=True))
    urls = []
    for _ in range(2):
        machine.start()
        door.settle()
        urls.append([machine.get("app", name)["status"]["url"] for name in "ab"])
        machine.write("ca.pem", machine.setpoint("get", "certificate", "b-tls", "-o", "jsonpath={.status.authority}"))
        curl = ["curl", "-sS", "--noproxy", "*", "--cacert", machine.root / "ca.pem", "-w", " %{http_version}"]
        replies = [subprocess.check_output([*curl, url], text=True) for url in urls[-1]]
        assert replies[0].endswith(" 1.1") and replies[1].endswith(" 2") and '"https"' in replies[1]
        machine.stop()
    assert urls[0] == urls[1] and urls[0][0].startswith("http://a.localhost:")


def self_signed(folder, name, *names):
    key, certificate = folder / f"{name}.key", folder / f"{name}.crt"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}", "-days", "2"]
    request += ["-addext", f"subjectAltName={','.join(names)}", "-keyout", key, "-out", certificate]
    request += ["-config", "/dev/null"]
    subprocess.run(request, check=True, capture_output=True)
    return certificate.read_text(), key.read_text()


def test_a_secrets_certificate_is_reloaded_and_a_bad_one_leaves_the_last_good(door):
    machine = door.machine
    pairs = [self_signed(machine.root, name, "DNS:a.test") for name in ("old", "new")]

    def give(certificate, key):
        secret = named("Secret", "own", type="kubernetes.io/tls", stringData={"tls.crt": certificate, "tls.key": key})
        machine.declare(app("a", host="a.test", tls={"secret": "own"}), secret)

    give(*pairs[0])
    door.start()
    door.settle()
    assert door.certificate("a.test", pairs[0][0])
    assert door.ask("a.test", "/x?y").headers["Location"] == f"https://a.test:{door.secure_port}/x?y"
    give(pairs[1][0], pairs[0][1])
    assert "not the key of" in machine.event("BadCertificate") and door.certificate("a.test", pairs[0][0])
    give(*(text.replace("\n", "\r\n") for text in pairs[1]))
    eventually(lambda: door.certificate("a.test", pairs[1][0]))


def test_a_certificate_comes_from_pebble_and_is_renewed(door):
    machine, root = door.machine, door.machine.root
    api, management, dns = free_port(), free_port(), free_port()
    own, _ = self_signed(root, "pebble", "IP:127.0.0.1")
    settings = {"listenAddress": f"127.0.0.1:{api}", "managementListenAddress": f"127.0.0.1:{management}"}
    settings |= {"certificate": "pebble.crt", "privateKey": "pebble.key", "httpPort": door.port, "tlsPort": free_port()}
    machine.write("pebble.json", json.dumps({"pebble": settings | {"certificateValidityPeriod": 15}}))
    machine.env |= {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
    off = ["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6=", f"-management=127.0.0.1:{free_port()}"]
    programs = [
        machine.spawn("dns.log", "/usr/bin/pebble-challtestsrv", f"-dns01=127.0.0.1:{dns}", *off),
        machine.spawn("pebble.log", "/usr/bin/pebble", "-config=pebble.json", f"-dnsserver=127.0.0.1:{dns}"),
    ]
    try:
        get_root = [
            "curl",
            "-sf",
            "--noproxy",
            "*",
            "--cacert",
            root / "pebble.crt",
            f"https://127.0.0.1:{management}/roots/0",
        ]
        authority = eventually(lambda: subprocess.run(get_root, capture_output=True, text=True, check=False).stdout)
        tls = {"acme": f"https://127.0.0.1:{api}/dir", "email": "ops@shop.test"}
        machine.declare(app("a", host=["shop.test", "www.shop.test"], tls=tls))
        door.start()
        failed = machine.attempt("setpoint", "status", "--wait")
        assert failed.returncode == 1 and "give the server's authority as `ca`" in failed.stdout

        tls["ca"] = own
        machine.declare(app("a", host=["shop.test", "www.shop.test"], tls=tls), app("b", host="blog.test", tls=tls))
        door.settle()
        assert door.certificate("blog.test", authority)
        first = door.certificate("www.shop.test", authority)
        second = eventually(lambda: (shown := door.certificate("shop.test", authority)) != first and shown)
        starts = [ssl.cert_time_to_seconds(it["notBefore"]) for it in (first, second)]
        assert 9 <= starts[1] - starts[0] <= 15
        assert machine.log("pebble.log").count("accounts in memory") == 1
    finally:
        for program in programs:
            program.kill()
            program.wait()


def test_hazard_deploys_and_restarts_fail_no_request_and_close_websockets_properly(door):
    machine = door.machine

    def declare(number):
        machine.declare(app("a", host="a.test", replicas=2, env={"NAME": f"v{number}"}))

    declare(0)
    door.start("--keep-pods")
    door.settle()
    with Traffic(door, "a.test") as traffic:
        for number in range(1, ROUNDS + 1):
            declare(number)
            door.settle()
            assert machine.stop() == 0
            door.start("--keep-pods")
            served = len(traffic.names)
            eventually(lambda served=served: len(traffic.names) > served + 10)
    assert traffic.failures == [] and set(traffic.names) == {f"v{number}" for number in range(ROUNDS + 1)}
    assert set(traffic.close_codes) == {1001} and len(traffic.close_codes) >= ROUNDS


def test_hazard_requests_under_way_finish_and_a_services_connections_last(door):
    machine = door.machine
    machine.declare(app("a", host="a.test"))
    door.start("--keep-pods")
    door.settle()
    address = machine.address("a")
    with ThreadPoolExecutor() as pool, Load(address, 8000) as load:
        for request in (lambda: door.ask("a.test", "/slow").text, lambda: fetch(address, 8000, "/slow")):
            slow = pool.submit(request)
            eventually((machine.root / "slow").exists)
            stops = machine.log().count("stopping")
            machine.process.terminate()
            eventually(lambda stops=stops: machine.log().count("stopping") > stops)
            (machine.root / "slow").unlink()
            assert "/slow" in slow.result() and machine.process.wait(60) == 0
            door.start("--keep-pods")
    assert load.failures == [] and load.answers


def test_hazard_after_a_kill_new_connections_wait_and_are_served(door):
    machine = door.machine
    machine.declare(app("a", host="a.test"))
    door.start("--keep-pods")
    door.settle()
    places = [("127.0.0.1", door.port), (machine.address("a"), 8000)]
    machine.stop(signal.SIGKILL)
    clients = [socket.create_connection(place, timeout=60) for place in places]
    for client in clients:
        client.sendall(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
    door.start("--keep-pods")
    assert [client.recv(12) for client in clients] == [b"HTTP/1.1 200"] * 2
    for client in clients:
        client.close()
    machine.stop()
    machine.setpoint("down")
    for place in places:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(place)


def test_an_ordinary_user_gets_ports_80_and_443_as_the_unit_gives_them(door):
    machine, address = door.machine, f"127.0.{os.getpid() % 250}.80"
    assert int(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").read_text()) > 443
    machine.declare(app("a", host="a.localhost", tls=True))
    assert machine.spawn("refused.log", "setpoint", "run", f"--ingress={address}:80").wait(60) == 1
    assert "setpoint service --system" in machine.log("refused.log")
    unit = machine.setpoint("service", "--system", "--", f"--ingress={address}:80")
    assert "\nAmbientCapabilities=CAP_NET_BIND_SERVICE\n" in unit
    machine.wrapper = ["--inh-caps=+net_bind_service", "--ambient-caps=+net_bind_service"]
    machine.start("--keep-pods", f"--ingress={address}:80")
    door.settle()
    assert machine.get("app", "a")["status"]["url"] == "https://a.localhost"
    curl = ["curl", "-sSk", "--noproxy", "*", "--resolve", f"a.localhost:443:{address}", "https://a.localhost"]
    assert json.loads(subprocess.check_output(curl))["name"] == "a"
