"""Prometheus metrics. With several workers, each scrape reports the sum over all of them."""

import time
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess

from agelens.pipeline import Lap

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self, shared: Path | None) -> None:
        own = self._registry = CollectorRegistry()
        self._requests = Counter("agelens_requests", "Requests answered.", ["route", "status"], registry=own)
        self._seconds = Histogram(
            "agelens_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=own
        )
        stages = Histogram("agelens_stage_seconds", "Time in a stage.", ["stage"], buckets=_SECONDS, registry=own)
        self._stage = cache(stages.labels)
        self.faces = Counter("agelens_faces", "Faces reported.", registry=own)
        if shared:
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry, str(shared))  # type: ignore[no-untyped-call]

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def stopwatch(self) -> Lap:
        last = time.perf_counter()

        def lap(stage: str) -> None:
            nonlocal last
            before, last = last, time.perf_counter()
            self._stage(stage).observe(last - before)

        return lap

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
