"""Overload, slow clients, several workers and shutdown."""

import io
import os
import select
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest
from filelock import FileLock
from PIL import Image

from tests.support import admiral, astronaut, both, problem, saved, serving, wait_until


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


def refuses_connections(server):
    try:
        server.connect().close()
    except ConnectionError as error:
        return isinstance(error, ConnectionRefusedError)


def large_photos_wait(server):
    """Holding the turn for large photos keeps them waiting for as long as a test needs."""
    return FileLock(next(server.temporary.glob("agelens-*")) / "large-photo.lock")


@pytest.fixture(scope="module")
def large():
    return saved(Image.new("L", (5000, 5000)))


def test_small_photos_pass_large_ones(server, photo, large):
    with ThreadPoolExecutor(4) as pool:
        with large_photos_wait(server):
            waiting = [pool.submit(post_alone, server, large) for _ in range(4)]
            assert [server.client.post("/v1/predict", content=photo).status_code for _ in range(9)] == [200] * 9
            assert not any(each.done() for each in waiting)
        assert [each.result().status_code for each in waiting] == [200] * 4


def test_sixty_four_clients_with_small_photos_are_all_answered(server):
    small = saved(admiral().resize((128, 150)))
    connections = [server.connect() for _ in range(64)]
    for connection in connections:
        connection.sendall(head(len(small)) + small)
    for connection in connections:
        with connection:
            assert connection.recv(99).startswith(b"HTTP/1.1 200")


def test_the_work_of_a_client_that_left_is_dropped(server, photo, large):
    def described():
        return server.metrics().get(("agelens_stage_seconds_count", "describe"), 0)

    files = [("files", each) for each in [photo, large] + [photo] * 20]
    batch = server.client.build_request("POST", "/v1/predict/batch", files=files)
    body, before = batch.read(), described()
    start = "POST /v1/predict/batch HTTP/1.1\r\nHost: x\r\nX-Request-ID: gone\r\n"
    start += f"Content-Type: {batch.headers['content-type']}"
    with large_photos_wait(server):
        with server.connect() as connection:
            connection.sendall(f"{start}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
            wait_until(lambda: described() > before)
        wait_until(lambda: any(line.get("request_id") == "gone" for line in server.lines()))
    (line,) = (line for line in server.lines() if line.get("request_id") == "gone")
    assert (line["status"], line["code"], described()) == (499, "client_left", before + 1)


def test_a_photo_that_needs_too_much_memory_is_refused_from_its_header(tmp_path):
    whole = saved(admiral().resize((2000, 2400)))
    with serving(tmp_path, max_photo_memory=70 * 2**20) as server:
        post = server.client.post
        assert post("/v1/predict", content=whole).json()["faces"]
        cut = whole[:5000]  # decoding it would give another error
        for answer in (
            post("/v1/progress?target_age=9", files={"file": cut}),
            post("/v1/predict?min_face=12", content=cut),
            post("/v1/preview?long_side=4096", content=saved(admiral().resize((2400, 2400)))[:5000]),
        ):
            assert "the limit is 70 MiB" in problem(answer, 413, "too_large")


def test_a_large_answer_counts_as_held_until_it_is_taken(tmp_path):
    grainy = Image.blend(admiral().resize((2400, 2800)), Image.effect_noise((2400, 2800), 60).convert("RGB"), 0.2)
    photo = saved(grainy, quality=60)
    with serving(tmp_path, max_image_bytes=len(photo), max_batch_bytes=len(photo)) as server:
        with server.client.stream("POST", "/v1/progress?target_age=30", files={"file": photo}) as answer:
            problem(post_alone(server, photo), 503, "busy")
            assert Image.open(io.BytesIO(answer.read())).convert("RGB").size == grainy.size
        wait_until(lambda: post_alone(server, photo).status_code == 200)


def test_when_full_it_says_so_and_stays_healthy(tmp_path, photo, large):
    with serving(tmp_path, max_queue=1) as server, ThreadPoolExecutor(1) as pool:
        with large_photos_wait(server):
            waiting = pool.submit(post_alone, server, large)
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


def test_a_resting_connection_outlasts_the_limit_on_slow_headers(tmp_path):
    with serving(tmp_path, idle_timeout=0.5) as server, server.connect() as connection:
        for rest in (1.5, 0):
            connection.sendall(b"HEAD /static/main.js HTTP/1.1\r\nHost: x\r\n\r\n")
            assert connection.recv(9999).startswith(b"HTTP/1.1 200")
            time.sleep(rest)
        connection.settimeout(30)
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHo")
        assert until_closed(connection) == b""


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_accepted_requests(tmp_path, photo, workers):
    with serving(tmp_path, workers=workers, idle_timeout=60) as server, server.connect() as connection:
        connection.sendall(head(len(photo))[:-2] + b"Expect: 100-continue\r\n\r\n")
        assert b"100 Continue" in connection.recv(99)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.log.read_text().count("Waiting for connections to close"))
        wait_until(lambda: refuses_connections(server), seconds=20)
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

        wait_until(lambda: started() == 2)
        assert [each.json() for each in pool.map(lambda each: post_alone(server, each), photos * 10)] == expected * 10
        workers = [
            each for each in psutil.Process(server.process.pid).children() if "spawn_main" in " ".join(each.cmdline())
        ]
        wait_until(lambda: server.metrics().get(("agelens_requests_total", "/v1/predict", "200")) == 30)
        server.client.get("/healthz", headers={"connection": "close"})
        os.kill(workers[0].pid, signal.SIGSTOP)
        time.sleep(1)  # so that it dies with the supervisor's ping unanswered
        os.kill(workers[0].pid, signal.SIGKILL)
        wait_until(lambda: started() == 3, seconds=40)
        assert post_alone(server, photos[0]).json() == expected[0]
        assert server.metrics()["agelens_stage_seconds_count", "describe"] == 31
        assert server.metrics()["agelens_faces_total",] == 41
