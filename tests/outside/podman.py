"""A project with a Podman storage of its own, and images that are made from this machine's programs."""

import io
import json
import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager

from machine import Machine, machine_of

BUSYBOX = "localhost/busybox:1"
# The name that the chart of `helm create` asks for.
NGINX = "nginx:1.16.0"

ENGINE = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[network]
network_config_dir = "{folder}/networks"
"""
STORAGE = """
[storage]
driver = "{driver}"
graphroot = "{folder}/images"
runroot = "{folder}/run"
"""
NGINX_CONF = """
daemon off;
user nobody nogroup;
pid /tmp/nginx.pid;
error_log /dev/stderr;
events {}
http {
    access_log off;
    server {
        listen 80;
        root /www;
        location /name { return 200 $hostname; }
    }
}
"""


def root_file_system(*programs: str, files: dict[str, str]) -> bytes:
    """An archive with BusyBox, these programs and their libraries."""
    busybox, archive = shutil.which("busybox"), io.BytesIO()
    assert busybox, "busybox is missing"
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:

        def add(name: str, text: str = "", **fields: object) -> None:
            entry = tarfile.TarInfo(name)
            for field, value in {"size": len(text), **fields}.items():
                setattr(entry, field, value)
            tar.addfile(entry, io.BytesIO(text.encode()))

        for folder in ("tmp", "var/lib/nginx", "var/log/nginx"):
            add(folder, type=tarfile.DIRTYPE, mode=0o1777)
        tar.add(busybox, "bin/busybox")
        for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
            add(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
        for path in programs:
            libraries = [word for word in subprocess.check_output(["ldd", path], text=True).split() if word[0] == "/"]
            for file in (path, *libraries):
                tar.add(file)
        accounts = {
            "etc/passwd": "root:x:0:0::/:\nnobody:x:65534:65534::/:\n",
            "etc/group": "root:x:0:\nnogroup:x:65534:\n",
        }
        for name, text in (accounts | files).items():
            add(name, text)
    return archive.getvalue()


class Podman:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.folder = machine, machine.root.parent / "podman"
        self.folder.mkdir(0o700)
        shutil.chown(self.folder, machine.uid, machine.uid)
        self.configure("CONTAINERS_CONF", ENGINE.format(folder=self.folder))
        self.configure("CONTAINERS_STORAGE_CONF", STORAGE.format(folder=self.folder, driver="overlay"))
        self.configure("CONTAINERS_REGISTRIES_CONF", '[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n')
        machine.env["XDG_RUNTIME_DIR"] = str(self.folder)

    def configure(self, variable: str, text: str) -> None:
        (self.folder / variable).write_text(text)
        self.machine.env[variable] = str(self.folder / variable)

    def __call__(self, *arguments: str, stdin: bytes = b"") -> str:
        who = {"user": self.machine.uid, "group": self.machine.uid, "extra_groups": []}
        done = subprocess.run(
            ["podman", *arguments], env=self.machine.env, cwd="/", input=stdin, capture_output=True, timeout=120, **who
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def make_image(self, name: str, contents: bytes, *instructions: str) -> None:
        self("import", *(f"--change={it}" for it in instructions), "-", name, stdin=contents)

    def make_busybox(self) -> None:
        self.make_image(
            BUSYBOX, root_file_system(files={}), "ENV PATH=/bin", 'ENTRYPOINT ["echo", "entry"]', 'CMD ["usual"]'
        )

    def make_nginx(self) -> None:
        contents = root_file_system(
            "/usr/sbin/nginx", files={"etc/nginx/nginx.conf": NGINX_CONF, "www/index.html": "Welcome"}
        )
        self.make_image(
            f"docker.io/library/{NGINX}", contents, "ENV PATH=/bin:/usr/sbin", 'CMD ["nginx"]', "STOPSIGNAL SIGQUIT"
        )

    def containers(self) -> dict[str, str]:
        """The name and state of each, whoever made it."""
        return {it["Names"][0]: it["State"] for it in json.loads(self("ps", "--all", "--format=json"))}


@contextmanager
def podman_of(user: str) -> Iterator[Podman]:
    """Every test also shows that a daemon which has stopped leaves nothing in Podman."""
    with machine_of(user) as machine:
        podman = Podman(machine)
        try:
            yield podman
            machine.close()
            assert (podman.containers(), podman("pod", "ps", "--quiet")) == ({}, "")
        finally:
            machine.close()
            podman("pod", "rm", "--all", "--force", "--time=0")
            podman("rm", "--all", "--force", "--time=0")
            # This ends the process that holds a rootless user's namespace.
            podman("system", "migrate")
            subprocess.run(["umount", "--quiet", podman.folder / "images/overlay"], check=False)
