"""Overload, slow clients, several workers and shutdown."""

import os
import select
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest
from filelock import FileLock
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.support import admiral, astronaut, both, saved, serving, wait_until


def post_alone(server, photo):
    return httpx.post(f"{server.url}/v1/predict", content=photo, timeout=120, trust_env=False)


def until_closed(connection):
    received = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(65536):
            received += chunk
    return received


def head(length):
    return b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % length


def test_when_full_it_says_so_and_stays_healthy(tmp_path, photo):
    with serving(tmp_path, max_queue=1) as server, ThreadPoolExecutor(1) as pool:
        # Holding the turn for very large photos keeps the one job waiting for as long as the test needs.
        with FileLock(next(server.temporary.glob("agelens-*")) / "large-photo.lock"):
            waiting = pool.submit(post_alone, server, saved(Image.new("L", (5000, 5000))))
            wait_until(lambda: server.client.post("/v1/predict/batch").status_code == 503)
            refused = server.client.post("/v1/predict", content=photo)
            assert (refused.json()["code"], refused.headers["retry-after"]) == ("busy", "1")
            assert server.client.get("/healthz").status_code == 200
        assert waiting.result().json()["faces"] == []
        assert server.client.post("/v1/predict", content=photo).status_code == 200


def test_held_bytes_are_bounded_and_given_back(tmp_path, photo):
    with serving(tmp_path, max_image_bytes=1_000_000, max_batch_bytes=1_000_000) as server:
        with server.connect() as first, server.connect() as second, server.connect() as third:
            for connection in (first, second, third):  # there is room for two
                connection.sendall(head(1_000_000) + bytes(999_999))
            refused = select.select([first, second, third], [], [], 60)[0][0]
            assert refused.recv(99).startswith(b"HTTP/1.1 503")
        wait_until(lambda: server.client.post("/v1/predict", content=photo).status_code == 200)


def test_slow_and_flooding_clients_are_dropped(tmp_path):
    with serving(tmp_path, idle_timeout=1) as server:
        silent, half_head, half_body, flood = connections = [server.connect() for _ in range(4)]
        half_head.sendall(b"POST /v1/predict HTTP/1.1\r\nHo")
        half_body.sendall(head(1000) + b"few")
        flood.sendall(b"GET / HTTP/1.1\r\nX: " + b"a" * 70_000)
        assert until_closed(silent) == until_closed(half_head) == b""
        assert b"upload_timeout" in until_closed(half_body)
        assert b"too large" in until_closed(flood)
        for connection in connections:
            connection.close()


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_accepted_requests(tmp_path, photo, workers):
    with serving(tmp_path, workers=workers) as server, server.connect() as connection:
        connection.sendall(head(len(photo))[:-2] + b"Expect: 100-continue\r\n\r\n")
        assert b"100 Continue" in connection.recv(99)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.log.read_text().count("Waiting for connections to close"))
        connection.sendall(photo)
        assert b'"years"' in until_closed(connection)
        assert server.process.wait(60) == 0
        assert not list(server.temporary.glob("agelens-*"))


def test_workers_agree_count_together_and_are_replaced(tmp_path, estimator):
    photos = [saved(each) for each in (admiral(), astronaut(), both())]
    expected = [estimator.predict(each).model_dump() for each in photos]
    with serving(tmp_path, workers=2) as server, ThreadPoolExecutor(8) as pool:

        def started():
            return server.log.read_text().count("Application startup complete")

        def counted():
            families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics", trust_env=False).text)
            return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

        wait_until(lambda: started() == 2)
        assert [each.json() for each in pool.map(lambda each: post_alone(server, each), photos * 10)] == expected * 10
        workers = [
            each for each in psutil.Process(server.process.pid).children() if "spawn_main" in " ".join(each.cmdline())
        ]
        wait_until(lambda: counted().get(("agelens_requests_total", "/v1/predict", "200")) == 30)
        os.kill(workers[0].pid, signal.SIGKILL)
        wait_until(lambda: started() == 3)
        assert post_alone(server, photos[0]).json() == expected[0]
        assert counted()["agelens_stage_seconds_count", "describe"] == 31
        assert counted()["agelens_faces_total",] == 41
