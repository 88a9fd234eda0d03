"""Photos, servers and commands for the tests."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import pillow_heif
import skimage.data
from matplotlib import cbook
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from agelens.vision.geometry import overlaps
from bench.wire import free_port

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"

pillow_heif.register_heif_opener()  # for `saved`


@cache
def astronaut():
    """Eileen Collins, about 40, by NASA. Public domain."""
    return Image.fromarray(skimage.data.astronaut())


@cache
def admiral():
    """Grace Hopper, in her late seventies, by the US Navy. Public domain."""
    return Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).convert("RGB")


def both():
    canvas = Image.new("RGB", (1024, 600), "white")
    canvas.paste(astronaut())
    canvas.paste(admiral(), (512, 0))
    return canvas


def saved(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **({"quality": 95} if format in ("JPEG", "WEBP", "AVIF", "HEIF") else {}) | options)
    return file.getvalue()


def box_of(face):
    return np.array([face.box.x, face.box.y, face.box.width, face.box.height], float)


def overlap(first, second):
    return overlaps(np.array([first], float), np.array([second], float)).item()


def command(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(module, *arguments, status=0, **options):
    done = subprocess.run(
        command(module, *arguments), capture_output=True, text=True, errors="surrogateescape", timeout=1500, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def problem(response, status, code):
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, response.json()["status"], response.json()["code"]) == (status, status, code)
    return response.json()["detail"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


@dataclass
class Server:
    process: subprocess.Popen
    client: httpx.Client
    port: int
    log: Path
    temporary: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def lines(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1] if line.startswith("{")]

    def metrics(self):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").status_code == 200


@contextmanager
def serving(folder, start=None, **settings):
    """A real server on a free loopback port, with a temporary folder of its own."""
    port = free_port()
    temporary, log = folder / "tmp", folder / "log"
    temporary.mkdir()
    variables = {
        f"AGELENS_{name.upper()}": str(value) for name, value in ({"workers": 1, "port": port} | settings).items()
    }
    with (
        log.open("w") as output,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        process = subprocess.Popen(
            start or command("agelens", "serve"),
            env=os.environ | variables | {"TMPDIR": str(temporary)},
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            server = Server(process, client, port, log, temporary)
            wait_until(server.ready)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
