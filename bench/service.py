"""What HTTP adds, how it scales, and how the service behaves when pressed. Loopback only, bounded in count."""

import base64
import json
import os
import signal
import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import typer
from PIL import Image

from agelens import Estimator
from agelens.process import use_one_thread
from bench.common import CORES, median_ms, on_cores, resident_mb, seconds, show
from bench.photos import Photos, phone_sized, saved
from bench.wire import Client, Reply, Server, form, request, serving

commands = typer.Typer(help=__doc__)
PREDICT = "/v1/predict"


def _statuses(replies: list[Reply]) -> str:
    return ", ".join(
        f"{count} x {status or 'dropped'}" for status, count in sorted(Counter(each.status for each in replies).items())
    )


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
    use_one_thread()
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
def strain(data: Path, requests: int = 20_000) -> None:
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
        show("Mixed requests", {"": {"answers": _statuses(replies), "MB in each quarter": quarters}})

        heavy = [request(PREDICT, saved(phone_sized(images[0]), quality=50))]
        rate = _rate(server, heavy, 8, 100)
        with ThreadPoolExecutor(1) as pool:
            probe, health = Client(server.port), request("/healthz")
            flood = pool.submit(_paced, server, heavy, 10 * rate, int(50 * rate), 64, True)
            probes = [probe.send(health, time.perf_counter() + 0.05) for _ in range(80)]
        refusals = [each.ms for each in flood.result() if each.status == 503]
        row = {
            "answers": _statuses(flood.result()),
            "median 503, ms": np.median(refusals),
            "healthz": _statuses(probes),
            "its slowest, ms": max(each.ms for each in probes),
        }
        show("Ten times overload for 5 s, 12 MP photos", {"": row})

        worker = max(psutil.Process(server.pid).children(), key=lambda child: child.memory_info().rss)
        threading.Timer(1, worker.send_signal, [signal.SIGKILL]).start()
        replies = server.flood(islice(cycle(plain), 2000), 8)
        show(
            "A worker killed",
            {
                "": {
                    "answers": _statuses(replies),
                    "workers after": sum(size > 100 for size in resident_mb(server.pid)[1:]),
                }
            },
        )


@commands.command()
def giants(data: Path, formats: str = "JPEG,PNG,WEBP") -> None:
    """Bursts of eight 128-megapixel photos, each padded to 64 MB, with a small face that needs all the detail."""
    portrait = Photos(data).portraits(1)[0]
    giant = Image.new("RGB", (12_800, 10_000), "grey")
    giant.paste(portrait)
    rows = {}
    with serving(CORES[:2], request(PREDICT, saved(portrait))) as server:
        for format in formats.split(","):
            file = saved(giant, format, compress_level=1, method=0, speed=10)
            message = request(PREDICT + "?min_face=120", file.ljust(64 * 2**20, b"\0") if format != "AVIF" else file)
            with server.watching_memory() as sizes:
                replies = server.flood([message] * 8, 8)
            rows[format] = {
                "answers": _statuses(replies),
                "peak MB": max(sizes),
                "MB after": sum(resident_mb(server.pid)),
            }
    show("Largest allowed photos, all processes together", rows)


if __name__ == "__main__":
    commands()
