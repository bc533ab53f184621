"""A PostgreSQL server, an S3-compatible server and a TCP proxy, all on the loopback interface."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from pathlib import Path

import pytest

POSTGRESQL_PASSWORD = "t0p-s3cret/P@ss#w%rd"  # Has characters that a URL would percent-encode.
S3_ACCESS_KEY, S3_SECRET_KEY = "planner", "s3cret-0f-the-store"


def find_free_ports(count):
    """Return `count` distinct loopback ports that are not in use."""
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in sockets]


def wait_until(operation, timeout_seconds=90):
    """Return the result of `operation`, retrying on any exception for `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            return operation()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@contextmanager
def run_postgresql_server():
    """Start a server and yield its port. The user `planner` has POSTGRESQL_PASSWORD."""
    initdb_path = shutil.which("initdb") or max(
        glob("/usr/lib/postgresql/*/bin/initdb"), default=None
    )
    if initdb_path is None:
        pytest.skip("needs PostgreSQL")
    user = "nobody" if os.getuid() == 0 else getpass.getuser()  # PostgreSQL rejects root.
    (port,) = find_free_ports(1)
    with tempfile.TemporaryDirectory() as directory:
        shutil.chown(directory, user)
        Path(directory, "password").write_text(POSTGRESQL_PASSWORD)

        def run_program(program, *arguments):
            command = [Path(initdb_path).with_name(program), "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb",
            "-U",
            "planner",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "-N",
        )
        run_program(
            "pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {directory} -F"
        )
        try:
            yield port
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def run_s3_server():
    """Start a SeaweedFS server with the bucket `plans`, and yield its port and a boto3 client."""
    if shutil.which("weed") is None:
        pytest.skip("needs SeaweedFS")
    import boto3

    port_options = [
        f"{name}.port{suffix}"
        for name in ("s3", "master", "volume", "filer")
        for suffix in ("", ".grpc")
    ]
    ports = dict(zip(port_options, find_free_ports(len(port_options)), strict=True))
    identity = {
        "name": S3_ACCESS_KEY,
        "credentials": [{"accessKey": S3_ACCESS_KEY, "secretKey": S3_SECRET_KEY}],
    }
    with tempfile.TemporaryDirectory() as directory:
        config_path = Path(directory, "s3.json")
        config_path.write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
        command = [
            "weed",
            "server",
            "-s3",
            "-ip=127.0.0.1",
            f"-dir={directory}",
            f"-s3.config={config_path}",
        ]
        command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=50"]
        command += ["-master.telemetry=false", "-master.peers=none", "-volume.minFreeSpace=0"]
        command += [f"-{option}={port}" for option, port in ports.items()]
        with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as server:
            try:
                endpoint = f"http://127.0.0.1:{ports['s3.port']}"
                session = boto3.Session(S3_ACCESS_KEY, S3_SECRET_KEY, region_name="us-east-1")
                client = session.client("s3", endpoint_url=endpoint)
                wait_until(
                    lambda: socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                )
                wait_until(lambda: client.create_bucket(Bucket="plans"))
                wait_until(lambda: client.put_object(Bucket="plans", Key="ready", Body=b"1"))
                yield ports["s3.port"], client
            finally:
                server.kill()


class TcpProxy:
    """Forwards connections to the loopback `port`, and counts the bytes of the responses.

    After `max_bytes` of responses, it drops every connection.
    """

    def __init__(self, port, max_bytes=float("inf")):
        self._server_port = port
        self._max_bytes = max_bytes
        self.response_byte_count = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._server_port))
                for arguments in ((client, server, False), (server, client, True)):
                    threading.Thread(
                        target=self._forward_bytes, args=arguments, daemon=True
                    ).start()

    def _forward_bytes(self, source, target, is_response):
        with suppress(OSError):
            while (data := source.recv(16384)) and self.response_byte_count < self._max_bytes:
                if is_response:
                    self.response_byte_count += len(data)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
