"""A server on loopback, and a client light enough to share its cores."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from bench.common import on_cores, resident_mb

DROPPED = 0  # the status of a request whose connection broke


class Reply(NamedTuple):
    status: int
    ms: float


def statuses(replies: Iterable[Reply]) -> str:
    counts = sorted(Counter(each.status for each in replies).items())
    return ", ".join(f"{count} x {status or 'dropped'}" for status, count in counts)


def request(path: str, body: bytes = b"", content_type: str = "application/octet-stream") -> bytes:
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {content_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def form(path: str, name: str, files: Sequence[bytes], **fields: object) -> bytes:
    line = b"--0a1b2c3d4e5f6071\r\nContent-Disposition: form-data; name=%b\r\n\r\n%b\r\n"
    parts = [(f'"{name}"; filename="a.jpg"', file) for file in files] + [
        (key, str(value).encode()) for key, value in fields.items()
    ]
    body = b"".join(line % (key.encode(), content) for key, content in parts) + b"--0a1b2c3d4e5f6071--\r\n"
    return request(path, body, "multipart/form-data; boundary=0a1b2c3d4e5f6071")


class Client:
    def __init__(self, port: int) -> None:
        self.port = port
        self._socket: socket.socket | None = None

    def post(self, message: bytes) -> socket.socket:
        """Sends, and does not wait for the answer."""
        if not self._socket:
            self._socket = socket.create_connection(("127.0.0.1", self.port), timeout=300)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(message)
        return self._socket

    def send(self, message: bytes, due: float | None = None) -> Reply:
        """With `due`, waits for that moment and counts from it, so that lateness counts too."""
        if due:
            time.sleep(max(0, due - time.perf_counter()))
        start = due or time.perf_counter()
        try:
            connection = self.post(message)
            head, _, body = connection.recv(2**16).partition(b"\r\n\r\n")
            if missing := int(head.lower().partition(b"content-length: ")[2].partition(b"\r\n")[0]) - len(body):
                connection.makefile("rb").read(missing)
            if b"connection: close" in head.lower():  # as nginx says after 1,000 requests
                self._socket = None
            status = int(head[9:12])
        except OSError, ValueError:
            self._socket, status = None, DROPPED
        return Reply(status, 1000 * (time.perf_counter() - start))


@dataclass
class Server:
    pid: int
    port: int
    started_in: float

    def flood(self, messages: Iterable[bytes], clients: int, due: Iterable[float] = ()) -> list[Reply]:
        own, moments = threading.local(), list(due)

        def send(numbered: tuple[int, bytes]) -> Reply:
            own.client = client = getattr(own, "client", None) or Client(self.port)
            return client.send(numbered[1], moments[numbered[0]] if moments else None)

        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(send, enumerate(messages)))

    def counted(self, sample: str) -> float:
        """The value of one line of /metrics."""
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(sample))

    @contextmanager
    def watching_memory(self) -> Iterator[list[float]]:
        """Fills a list with all processes' resident megabytes, summed, 20 times a second."""
        sizes, stop = [sum(resident_mb(self.pid))], threading.Event()

        def watch() -> None:
            while not stop.wait(0.05):
                sizes.append(sum(resident_mb(self.pid)))

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield sizes
        finally:
            stop.set()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def _running(process: subprocess.Popen[bytes], port: int, first: bytes) -> Iterator[None]:
    deadline = time.perf_counter() + 60
    try:
        while Client(port).send(first).status != 200:
            if process.poll() is not None or time.perf_counter() > deadline:
                raise RuntimeError("The server did not start.")
            time.sleep(0.01)
        yield
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()


@contextmanager
def behind_nginx(upstream: int, prefix: str = "/") -> Iterator[int]:
    """Yields the port of an nginx that runs deploy/nginx.conf."""
    port = free_port()
    site = (Path(__file__).parents[1] / "deploy" / "nginx.conf").read_text()
    site = site.replace(":8000;", f":{upstream};").replace(":8080;", f":{port};").replace("n / {", f"n {prefix} {{")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with tempfile.TemporaryDirectory() as folder:
        whole = f"daemon off; pid pid; events {{}} http {{ access_log off; {folders} {site} }}"
        Path(folder, "nginx.conf").write_text(whole)
        process = subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        with _running(process, port, request(f"{prefix}healthz")):
            yield port


@contextmanager
def serving(cores: list[int], first: bytes) -> Iterator[Server]:
    """With default settings, on these cores; `first` is the request that start-up is timed to."""
    port = free_port()
    start = time.perf_counter()
    with on_cores(cores):
        process = subprocess.Popen(
            [sys.executable, "-m", "agelens", "serve"],
            env=os.environ | {"AGELENS_PORT": str(port)},
            stdout=subprocess.DEVNULL,
        )
    with _running(process, port, first):
        server = Server(process.pid, port, time.perf_counter() - start)
        time.sleep(2 * (len(cores) > 1))  # for the other workers
        yield server
