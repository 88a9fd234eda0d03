"""What HTTP adds, how it scales, and how the service behaves when pressed. Loopback only, bounded in count."""

import base64
import json
import os
import select
import signal
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import typer

from agelens import Estimator
from agelens.api.memory import to_predict, to_progress
from agelens.process import claim_process
from bench.common import CORES, median_ms, on_cores, resident_mb, seconds, show
from bench.giants import KINDS, Giants
from bench.photos import Photos, phone_sized, saved
from bench.wire import Client, Reply, Server, behind_nginx, form, request, serving, statuses

commands = typer.Typer(help=__doc__)
PREDICT = "/v1/predict"
PROGRESS = "/v1/progress?target_age=70"


def _rate(server: Server, messages: list[bytes], clients: int, count: int = 1500) -> float:
    return count / seconds(lambda: server.flood(islice(cycle(messages), count), clients))


def _paced(server: Server, messages: list[bytes], rate: float, count: int, clients: int, random: bool) -> list[Reply]:
    gaps = np.random.default_rng(0).exponential(1 / rate, count) if random else np.full(count, 1 / rate)
    return server.flood(islice(cycle(messages), count), clients, time.perf_counter() + 0.3 + gaps.cumsum())


@commands.command()
def speed(data: Path, split: str = "test") -> None:
    """HTTP's cost in each form of request, two cores against one, and the tail at 70% load."""
    images = Photos(data, split).portraits(32)
    small, large = list(map(saved, images)), [saved(phone_sized(images[0]))] * 4
    forms: dict[str, Callable[[bytes], bytes]] = {
        "raw body": lambda photo: request(PREDICT, photo),
        "multipart": lambda photo: form(PREDICT, "file", [photo]),
        "base64": lambda photo: request(
            PREDICT, json.dumps({"image": base64.b64encode(photo).decode()}).encode(), "application/json"
        ),
    }
    messages = list(map(forms["raw body"], small))
    claim_process()
    estimator = Estimator()
    added: dict[str, dict[str, float]] = {}
    with serving(CORES[:1], messages[0]) as server:
        client = Client(server.port)
        for name, wrap in forms.items():
            added[name] = {}
            for size, photos in (("480 x 640", small), ("12 MP", large)):
                gaps = []
                for photo in photos * 3:
                    with on_cores(CORES[:1]):
                        direct = median_ms(estimator.predict, [photo] * 3)
                    with on_cores(CORES[-1:]):
                        message = wrap(photo)
                        gaps.append(statistics.median(client.send(message).ms for _ in range(3)) - direct)
                added[name][size] = statistics.median(gaps)
        batch = median_ms(client.send, [form(PREDICT + "/batch", "files", small)] * 5) / len(small)
        added["batch of 32, each"] = {
            "480 x 640": batch - 1000 * seconds(lambda: list(map(estimator.predict, small * 5))) / (5 * len(small))
        }
        show("Milliseconds that HTTP adds", added)
        # The client is held to the server's cores in both runs, since two cores leave it none of its own.
        with on_cores(CORES[:1]):
            scaling = {
                "1": {
                    "photos a second": _rate(server, messages, 6),
                    "start, s": server.started_in,
                    "MB a worker": max(resident_mb(server.pid)),
                }
            }
    with serving(CORES[:2], messages[0]) as server, on_cores(CORES[:2]):
        rate = _rate(server, messages, 12, 3000)
        scaling["2"] = {
            "photos a second": rate,
            "start, s": server.started_in,
            "MB a worker": max(resident_mb(server.pid)),
        }
        show("By cores", scaling)
        tails = {}
        for name, random in (("evenly paced", False), ("Poisson arrivals", True)):
            ms = [each.ms for each in _paced(server, messages, 0.7 * rate, 2000, 16, random)]
            tails[name] = {
                "median": np.median(ms),
                "p99": np.percentile(ms, 99),
                "ratio": np.percentile(ms, 99) / np.median(ms),
            }
        show("Milliseconds at 70% load", tails)


@commands.command()
def load(data: Path, nginx: bool = False) -> None:
    """Many clients, small photos beside giants, a client that leaves, and a photo too large for the memory."""
    portraits = Photos(data).portraits(32)
    plain, giants = [request(PREDICT, saved(each)) for each in portraits], Giants(portraits[0])
    heic, avif = request(PREDICT, giants.file("HEIC", 48, grain=True)), giants.file("AVIF with alpha", 127)
    with serving(CORES[:2], plain[0]) as server, ExitStack() as stack:
        if nginx:
            server = replace(server, port=stack.enter_context(behind_nginx(server.port)))
        rows = {
            "64 clients sending small photos": _many_clients(server, plain),
            "Small photos beside four 48 MP HEICs": _beside_giants(server, plain, heic),
            "A client that disconnects": _leaving(server, saved(phone_sized(portraits[0]))),
        }
        with server.watching_memory() as sizes:
            reply = Client(server.port).send(form(PROGRESS, "file", [avif]))
        rows["One 127 MP AVIF with alpha, to progress"] = (
            f"{reply.status} after {reply.ms:.0f} ms; memory peaked at {_mib(max(sizes))} MiB."
        )
    for name, result in rows.items():
        print(f"| {name} | {result} |")


def _mib(megabytes: float) -> str:
    return f"{megabytes * 1e6 / 2**20:,.0f}"


def _many_clients(server: Server, messages: list[bytes]) -> str:
    replies = server.flood(islice(cycle(messages), 2000), 64)
    median, p99 = np.percentile([each.ms for each in replies], [50, 99])
    return f"{statuses(replies)}; the median took {median:.0f} ms and the 99th percentile {p99:.0f} ms."


def _beside_giants(server: Server, messages: list[bytes], giant: bytes) -> str:
    alone = Client(server.port).send(giant).ms
    with ThreadPoolExecutor(1) as pool:
        giants, small = pool.submit(server.flood, [giant] * 4, 4), list[Reply]()
        while not giants.done():
            small += server.flood(messages * 2, 8)
    return (
        f"Small: {statuses(small)}, nine in ten within {np.percentile([each.ms for each in small], 90):.0f} ms. "
        f"HEICs: {statuses(giants.result())}; one alone takes {alone:,.0f} ms."
    )


def _leaving(server: Server, photo: bytes, count: int = 32) -> str:
    done = 'agelens_stage_seconds_count{stage="detect"}'
    before = server.counted(done)
    with Client(server.port).post(form(PREDICT + "/batch", "files", [photo] * count)):
        for _ in range(1000):
            if seen := server.counted(done) - before:
                break
    time.sleep(2)
    left = server.counted('agelens_requests_total{route="/v1/predict/batch",status="499"}')
    ran = server.counted(done) - before
    return f"It left after {seen:.0f} of its {count} photos, {ran:.0f} ran, and {left:.0f} request was counted as 499."


@commands.command()
def strain(data: Path, requests: int = 10_000) -> None:
    """Mixed requests, ten times overload, and a worker killed."""
    photos = Photos(data)
    images = photos.portraits(90)
    small = list(map(saved, images))
    plain = [request(PREDICT, each) for each in small]
    mixed = [
        *plain,
        *(form(PREDICT, "file", [saved(images[0], format)]) for format in ("PNG", "WEBP", "HEIF", "TIFF")),
        *(request(PREDICT, saved(each)) for each in photos.groups(3)),
        *(request(PREDICT, bad) for bad in (small[0][:5000], b"words", os.urandom(99_999))),
        form(PREDICT + "/batch", "files", [*small[:3], b""]),
        form("/v1/progress", "file", small[:1], target_age=70, format="jpeg"),
        request("/metrics"),
    ]
    with serving(CORES[:2], plain[0]) as server:
        with server.watching_memory() as sizes:
            replies = server.flood(islice(cycle(mixed), requests), 8)
        quarters = " ".join(f"{np.median(part):.0f}" for part in np.array_split(sizes, 4))
        show("Mixed requests", {"": {"answers": statuses(replies), "MB in each quarter": quarters}})

        heavy = [request(PREDICT, saved(phone_sized(images[0]), quality=50))]
        rate = _rate(server, heavy, 8, 100)
        with server.watching_memory() as sizes, ThreadPoolExecutor(1) as pool:
            probe, health = Client(server.port), request("/healthz")
            flood = pool.submit(_paced, server, heavy, 10 * rate, int(80 * rate), 800, True)
            probes = [probe.send(health, time.perf_counter() + 0.1) for _ in range(80)]
        refusals = [each.ms for each in flood.result() if each.status == 503]
        row = {
            "answers": statuses(flood.result()),
            "median 503, ms": np.median(refusals),
            "peak MB in each sixth": " ".join(f"{max(part):.0f}" for part in np.array_split(sizes, 6)),
            "healthz": statuses(probes),
            "its slowest, ms": max(each.ms for each in probes),
        }
        show("Ten times overload for 8 s, 12 MP photos", {"": row})

        worker = max(psutil.Process(server.pid).children(), key=lambda child: child.memory_info().rss)
        threading.Timer(1, worker.send_signal, [signal.SIGKILL]).start()
        replies = server.flood(islice(cycle(plain), 2000), 8)
        show(
            "A worker killed",
            {
                "": {
                    "answers": statuses(replies),
                    "workers after": sum(size > 100 for size in resident_mb(server.pid)[1:]),
                }
            },
        )


@commands.command()
def giants(data: Path, kinds: str = ",".join(KINDS)) -> None:
    """The peak memory of all processes together, for the largest photo of each kind that each route takes.

    Each is padded to 64 MiB and sent eight times at once, beside a stream of 12 MP photos.
    """
    portrait = Photos(data).portraits(1)[0]
    files, ordinary = Giants(portrait), request(PREDICT, saved(phone_sized(portrait)))
    with serving(CORES[:2], ordinary) as server:
        for kind in kinds.split(","):
            cells = []
            for path, memory in ((PREDICT + "?min_face=120", to_predict), (PROGRESS, to_progress)):
                megapixels = files.largest(kind, memory)
                giant = form(path, "file", [files.padded(kind, megapixels)])
                with server.watching_memory() as sizes:
                    replies = _burst(server, giant, ordinary)
                cells.append(f"{megapixels} MP: {_mib(max(sizes))} MiB ({statuses(replies)})")
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)


def _burst(server: Server, giant: bytes, ordinary: bytes) -> list[Reply]:
    """The clients leave once two have a 200, since the rest would repeat those."""
    replies = list[Reply]()
    waiting = [Client(server.port).post(giant) for _ in range(8)]
    while waiting and sum(each.status == 200 for each in replies) < 2:
        server.flood([ordinary] * 4, 4)
        for connection in select.select(waiting, [], [], 0.5)[0]:
            replies.append(Reply(int(connection.recv(12)[9:]), 0))
            waiting.remove(connection)
            connection.close()
    for connection in waiting:
        connection.close()
    return replies


if __name__ == "__main__":
    commands()
