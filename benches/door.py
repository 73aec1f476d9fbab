"""The front door beside Caddy and nginx, as reverse proxies: requests a second from wrk, plain and with TLS.

Each stands before the same nginx, which runs as a Pod with one worker and answers with 1 KiB. wrk has one thread and 64
kept-alive connections. All use every core, keep their connections to the Pod, set the forwarding headers, and have the
same P-256 certificate. wrk and nginx must be on the PATH.
"""

import json
import re
import shutil
import socket
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import peers
from report import Report, percentile
from servers import Setpoint, free_ports, setpoint
from usage import until

HOST = "localhost"
NGINX = """daemon off; pid {name}.pid; worker_processes {workers}; events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 100000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  {servers}
}}"""
AS_PROXY = """upstream pod {{ server 127.0.0.1:{pod}; keepalive 128; keepalive_requests 100000000; }}
server {{
  listen 127.0.0.1:{plain}; listen 127.0.0.1:{secure} ssl;
  ssl_certificate tls.crt; ssl_certificate_key tls.key; ssl_protocols TLSv1.3;
  location / {{
    proxy_pass http://pod; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Host $http_host;
    proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Host $http_host;
    proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header X-Real-IP $remote_addr;
  }}
}}"""
CADDY = """{{
  admin off
  persist_config off
  auto_https off
  default_bind 127.0.0.1
  storage file_system caddy
}}
(pod) {{
  reverse_proxy 127.0.0.1:{pod} {{
    transport http {{
      keepalive_idle_conns_per_host 128
    }}
  }}
}}
http://localhost:{plain} {{
  import pod
}}
https://localhost:{secure} {{
  tls tls.crt tls.key
  import pod
}}
"""


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--seconds", type=int, default=4, help="of each run; default: 4")
    parser.add_argument("--runs", type=int, default=5, help="of each proxy, in turns; default: 5")


def run(options: Namespace, report: Report) -> None:
    pod, *free = free_ports(7)
    ports = {name: free[at * 2 : at * 2 + 2] for at, name in enumerate(["Setpoint", "Caddy", "nginx"])}
    if options.alone:
        ports = {"Setpoint": ports["Setpoint"]}
    plain, secure = ports["Setpoint"]
    with setpoint(f"--ingress=127.0.0.1:{plain}", f"--ingress-tls=127.0.0.1:{secure}", start=False) as server:
        start_pod(server, pod)
        if not options.alone:
            start_peers(server, pod, ports)
        for scheme, at in [("http", 0), ("https", 1)]:
            urls = {name: f"{scheme}://{HOST}:{own[at]}/" for name, own in ports.items()}
            runs = [{name: rate(url, options.seconds) for name, url in urls.items()} for _ in range(options.runs)]
            for name in urls:
                report.add(f"{name}, {scheme}", percentile([each[name] for each in runs], 50), "requests/s")
            for name, target in [("Caddy", 1), ("nginx", 0.7)] if not options.alone else []:
                ratio = percentile([each["Setpoint"] / each[name] for each in runs], 50)
                report.add(f"ratio to {name}: {scheme}", ratio, "x", over=target)


def program(name: str) -> str:
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or sys.exit(f"this part needs {name}")


def nginx(folder: Path, name: str, workers: str, servers: str) -> list[str]:
    (folder / f"{name}.conf").write_text(NGINX.format(name=name, workers=workers, servers=servers))
    return [program("nginx"), "-p", str(folder), "-e", "stderr", "-c", f"{name}.conf"]


def start_pod(server: Setpoint, port: int) -> None:
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt -subj /CN=a"
    made = ["openssl", *request.split(), "-addext", f"subjectAltName=DNS:{HOST}"]
    subprocess.run(made, cwd=server.folder, check=True, capture_output=True)
    command = nginx(server.folder, "pod", "1", f"server {{ listen 127.0.0.1:{port}; return 200 {'x' * 1024}; }}")
    spec = {"command": command, "port": port, "host": HOST, "tls": {"secret": "tls", "redirect": False}}
    files = {"setpoint.local/from-file": "../tls.crt, ../tls.key"}
    objects = [
        {"apiVersion": "setpoint.local/v1", "kind": "App", "metadata": {"name": "pod"}, "spec": spec},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls", "annotations": files}},
    ]
    server.save("all.yaml", "\n---\n".join(map(json.dumps, objects)))
    server.start()
    server.command("status", "--wait", "--fail-fast")


def start_peers(server: Setpoint, pod: int, ports: dict[str, list[int]]) -> None:
    places = {name: {"pod": pod, "plain": plain, "secure": secure} for name, (plain, secure) in ports.items()}
    (server.folder / "Caddyfile").write_text(CADDY.format(**places["Caddy"]))
    server.launch("env", f"HOME={server.folder}", peers.caddy(), "run")
    server.launch(*nginx(server.folder, "proxy", "auto", AS_PROXY.format(**places["nginx"])))
    until(lambda: server.alive() and all(is_open(port) for own in ports.values() for port in own), "the peers")


def is_open(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def rate(url: str, seconds: int) -> float:
    printed = subprocess.check_output([program("wrk"), "-t1", "-c64", f"-d{seconds}s", url], text=True)
    found = re.search(r"Requests/sec:\s*(\S+)", printed)
    if not found or "Non-2xx" in printed or "Socket errors" in printed:
        sys.exit(f"requests have failed:\n{printed}")
    return float(found[1])
