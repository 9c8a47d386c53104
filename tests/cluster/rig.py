"""A real S3 server and real Ray nodes on this machine, and commands run against them."""

import json
import os
import re
import secrets
import select
import shlex
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

import psutil
import pytest

from millsight.errors import StorageError
from millsight.filesystems import storage
from millsight.filesystems.s3 import S3

CHECKOUT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PATIENCE_S = 600
"""Only a hang takes this long."""


def require(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def family(process):
    with suppress(psutil.NoSuchProcess):
        return [root := psutil.Process(process.pid), *root.children(recursive=True)]
    return []


def kill(process):
    """kill -9 of a process and all that it started."""
    if process.poll() is None:
        for member in family(process):
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def mounted(mounts, command):
    """A command that alone sees these mounts, each given as the arguments of `mount`."""
    script = "".join(f"mount {shlex.join(map(str, mount))} && " for mount in mounts) + 'exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *command]


def cli(*arguments):
    return [sys.executable, "-m", "millsight", *map(str, arguments)]


def start(command, *, env=None, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = {name: value for name, value in (os.environ | (env or {})).items() if value is not None}
    return subprocess.Popen(list(map(str, command)), env=environment, **pipes | options)


def printed_so_far(process):
    process.so_far = getattr(process, "so_far", "")
    pipes = [] if process.stdout.closed else [process.stdout]
    while select.select(pipes, [], [], 0)[0] and (more := os.read(process.stdout.fileno(), 65536)):
        process.so_far += more.decode()
    return process.so_far


def finish(process):
    """All that it printed, and its exit status."""
    try:
        return getattr(process, "so_far", "") + process.communicate(timeout=PATIENCE_S)[0], process.returncode
    finally:
        kill(process)


def succeed(process):
    printed, status = finish(process)
    assert status == 0, printed
    return printed


def error_line(process):
    """The one sentence that a failed command ends with."""
    printed, status = finish(process)
    assert status in (1, 2), printed
    assert "Traceback" not in printed, printed
    assert printed.count("Error: ") == 1, printed
    assert printed.splitlines()[-1].startswith("Error: "), printed
    return printed.splitlines()[-1]


class SeaweedFS:
    """It holds one bucket, `plant`. With `reader` on top of `env`, a client may read it and not write."""

    def __init__(self, folder):
        self.folder = folder
        services = [
            f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        self.ports = dict(zip(services, free_ports(len(services)), strict=True))
        self.env = {
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_CONFIG_FILE": os.devnull,
        }
        self.reader = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "the-reader's-secret"}
        identities = [
            {
                "name": name,
                "credentials": [{"accessKey": env["AWS_ACCESS_KEY_ID"], "secretKey": env["AWS_SECRET_ACCESS_KEY"]}],
                "actions": actions,
            }
            for name, env, actions in (("admin", self.env, ["Admin"]), ("reader", self.reader, ["Read", "List"]))
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))

    def start(self):
        command = ["weed", "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        command += ["-master.volumeSizeLimitMB=256", "-volume.max=0", "-master.telemetry=false", "-s3.port.iceberg=0"]
        command += [f"-s3.config={self.folder}/s3.json", *(f"-{name}={port}" for name, port in self.ports.items())]
        with (self.folder / "log").open("a") as log:
            self.process = start(command, env=self.env, stdout=log, cwd=self.folder)
        wait_for(self._takes_writes, "SeaweedFS")

    def _takes_writes(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(ConnectionError, StorageError):
            socket.create_connection(("127.0.0.1", self.ports["s3.port"])).close()
            if not S3().exists("plant"):
                S3().call_s3("create_bucket", Bucket="plant")
            S3().pipe_file("plant/ready", b".")  # soon after its start, it stalls a write for up to 15 seconds
            return S3().pipe_file("plant/ready", b"." * 4096)

    def stop(self):
        kill(self.process)

    def contents(self, folder):
        return [storage.read_bytes(f"{folder}/{name}") for name in storage.names_under(folder)]

    def keys_in(self, contents):
        keys = self.env["AWS_ACCESS_KEY_ID"], self.env["AWS_SECRET_ACCESS_KEY"]
        return [key for key in keys if any(key.encode() in content for content in contents)]


class Proxy(ThreadingHTTPServer):
    """It stands in front of SeaweedFS. `fault` is given each request, as "PUT /plant/key", and returns None or one of:

    - "503 SlowDown", or any other status and code: that answer, and the server sees nothing;
    - "done, 500 InternalError": the server carries the request out, and its answer is replaced;
    - "reset": the connection is reset;
    - "cut": the body of the answer stops half-way;
    - "hang": there is no answer.
    """

    request_queue_size = 128

    def __init__(self, s3):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.url = s3.ports["s3.port"], f"http://127.0.0.1:{self.server_port}"
        self.fault, self.seen = lambda request: None, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def fail(self, pattern, *faults):
        """The next requests that match get these faults in turn. The list returned holds those not yet used."""
        left = list(faults)
        self.fault = lambda request: left.pop(0) if left and re.match(pattern, request) else None
        return left

    def fail_for(self, seconds, fault, pattern=""):
        """From the first request that matches, all requests get this fault. The list returned holds that moment."""
        began = []

        def during(request):
            if not began and re.match(pattern, request):
                began.append(time.monotonic())
            return fault if began and time.monotonic() < began[0] + seconds else None

        self.fault = during
        return began

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(request := f"{self.command} {self.path}")
        fault = self.server.fault(request) or ""
        self.close_connection = fault in ("reset", "cut", "hang")
        if fault == "hang":
            self.rfile.read()
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        else:
            self.answer(sent, fault)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def answer(self, sent, fault):
        if not fault[:1].isdigit():
            with closing(HTTPConnection("127.0.0.1", self.server.target)) as server:
                server.request(self.command, self.path, sent, dict(self.headers))
                real = server.getresponse()
                status, headers, body = real.status, dict(real.headers), real.read()
        if fault not in ("", "cut"):
            status, code = fault.removeprefix("done, ").split()
            headers, body = {}, f"<Error><Code>{code}</Code><Message>As the test asked.</Message></Error>".encode()
        headers.pop("Transfer-Encoding", None)
        self.send_response_only(int(status))
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    def handle(self):
        with suppress(ConnectionError):  # the client has gone
            super().handle()


class Cluster:
    """A head and workers. No node has Millsight installed, and no worker sees `private` or another node's files."""

    def __init__(self, private):
        self.private = private
        self.root = Path(tempfile.mkdtemp(prefix="nodes"))  # short, as it holds sockets
        self.nodes = []
        self.port, self.dashboard = free_ports(2)
        self.address = f"127.0.0.2:{self.port}"
        self._hosts = (f"127.0.0.{number}" for number in range(2, 255))  # Ray would swap 127.0.0.1 for the LAN's
        (self.root / "ray").mkdir()
        (self.root / "ray_bootstrap_config.yaml").write_text("{}")  # or the head asks cloud metadata who it is
        self.env = {
            "HOME": str(self.root),
            "RAY_TMPDIR": str(self.root),
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_health_check_period_ms": "1000",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        self._node_env = self.env | {"PYTHONPATH": None, "PATH": f"{BIN}:{os.environ['PATH']}"}
        where = "import millsight as a, millsight_models as b; print(*a.__path__, *b.__path__, sep='\\n')"
        self._installed = succeed(start([sys.executable, "-c", where], env=self._node_env)).splitlines()

    def start_head(self, *options, cwd=None, env=None):
        ports = [f"--port={self.port}", f"--dashboard-port={self.dashboard}", "--dashboard-host=127.0.0.1"]
        self._start(["--head", f"--ray-client-server-port={free_ports(1)[0]}", *ports, *options], [], cwd, env)

    def add_worker(self, *options, env=None):
        own = tempfile.mkdtemp(dir=self.root)
        mounts = [("--bind", own, self.root / "ray"), ("-t", "tmpfs", "none", self.private)]
        return self._start([f"--address={self.address}", *options], mounts, None, env)

    def _start(self, options, mounts, cwd, env):
        command = [BIN / "ray", "start", "--block", f"--node-ip-address={next(self._hosts)}", *options]
        command += [f"--object-store-memory={2**28}"]
        command += ["--min-worker-port=0", "--max-worker-port=0", f"--dashboard-agent-listen-port={free_ports(1)[0]}"]
        mounts = [*mounts, *(("-t", "tmpfs", "none", package) for package in self._installed)]
        log = self.root / f"{secrets.token_hex(4)}.log"
        with log.open("w") as file:
            env = self._node_env | {"PYTHONUNBUFFERED": "1"} | (env or {})
            node = start(mounted(mounts, command), env=env, stdout=file, cwd=cwd or self.root)
        self.nodes.append(node)
        wait_for(lambda: node.poll() is not None or "Ray runtime started" in log.read_text(), "a node")
        assert node.poll() is None, log.read_text()
        return node

    def remove(self, node):
        self.nodes.remove(node)
        kill(node)

    def drive(self, command, env=None):
        """Start a driver beside the head."""
        return start(command, env=self.env | {"RAY_ADDRESS": self.address} | (env or {}))

    def submit(self, *arguments, cwd):
        address = {"RAY_ADDRESS": f"http://127.0.0.1:{self.dashboard}"}
        return start([BIN / "ray", "job", "submit", *arguments], env=self.env | address, cwd=cwd)

    def listed(self, kind):
        """The cluster's `actors`, `tasks` or `placement_groups`, ended ones too."""
        url = f"http://127.0.0.1:{self.dashboard}/api/v0/{kind}?limit=10000&detail=true"
        request = Request(url, headers={"Authorization": f"Bearer {self.env['RAY_AUTH_TOKEN']}"})
        with urlopen(request) as answer:
            return json.load(answer)["data"]["result"]["result"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            kill(node)
        shutil.rmtree(self.root, ignore_errors=True)
