"""Installs the programs that Setpoint is compared with, on first use."""

import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "setpoint-benches"
KUBERNETES, PM2, SUPERVISOR, KOPF, OPA = "1.34.3", "6.0.13", "4.3.0", "1.45.2", "1.17.0"
CADDY, WATCHEXEC = "2.11.2", "2.5.1"


def install(proof: Path, *command: str | Path) -> Path:
    if not proof.exists():
        print(f"installing {proof.name} in {CACHE}", file=sys.stderr)
        try:
            subprocess.run(command, check=True, stdout=sys.stderr)
        except FileNotFoundError:
            sys.exit(f"installing {proof.name} needs `{command[0]}`")
    return proof


def kubernetes() -> Path:
    """The folder of etcd and the three servers; $KUBE_BIN names one that is already there."""
    if given := os.environ.get("KUBE_BIN"):
        return Path(given).resolve()
    prefix = CACHE / f"kubernetes-{KUBERNETES}"
    packages = ("-c", "conda-forge", f"kubernetes-server={KUBERNETES}", "etcd")
    return install(prefix / "bin/kube-apiserver", "micromamba", "create", "-yq", "-p", prefix, *packages).parent


def opa() -> Path:
    prefix = CACHE / f"opa-{OPA}"
    return install(prefix / "bin/opa", "micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge", f"opa={OPA}")


def watchexec() -> Path:
    prefix = CACHE / f"watchexec-{WATCHEXEC}"
    packages = ("-c", "conda-forge", f"watchexec={WATCHEXEC}")
    return install(prefix / "bin/watchexec", "micromamba", "create", "-yq", "-p", prefix, *packages)


def caddy() -> Path:
    prefix = CACHE / f"caddy-{CADDY}"
    packages = ("-c", "conda-forge", f"caddy={CADDY}")
    return install(prefix / "bin/caddy", "micromamba", "create", "-yq", "-p", prefix, *packages)


def pm2() -> Path:
    prefix = CACHE / f"pm2-{PM2}"
    return install(
        prefix / "node_modules/.bin/pm2", "npm", "install", "--no-audit", "--no-fund", "--prefix", prefix, f"pm2@{PM2}"
    )


def python_program(package: str, version: str, program: str) -> Path:
    prefix = CACHE / f"{package}-{version}"
    pip = install(prefix / "bin/pip", sys.executable, "-m", "venv", prefix)
    return install(prefix / "bin" / program, pip, "install", "-q", f"{package}=={version}")


def supervisord() -> Path:
    return python_program("supervisor", SUPERVISOR, "supervisord")


def kopf() -> Path:
    return python_program("kopf", KOPF, "kopf")
