"""A real server, as its users call it."""

import base64
import io
import json

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import astronaut, both, problem, saved, serving, wait_until


def test_every_form_of_request_gives_the_python_answer(server, estimator, photo):
    text = base64.b64encode(photo).decode()
    requests = [
        {"files": {"file": ("photo.pdf", photo, "application/pdf")}},
        {"content": photo},
        {"content": photo, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": iter([photo[:999], photo[999:]]), "headers": {"content-type": "image/png"}},
        {"json": {"image": text}},
        {"json": {"image": f"data:image/jpeg;base64,{text}"}},
        {"json": {"image": base64.encodebytes(photo).decode()}},
        {"json": {"image": base64.urlsafe_b64encode(photo).decode().rstrip("=")}},
    ]
    expected = estimator.predict(photo).model_dump()
    assert expected["faces"]
    assert [server.client.post("/v1/predict", **each).json() for each in requests] == [expected] * len(requests)


def test_a_batch_keeps_its_order_and_survives_bad_files(server, estimator, photo):
    files = [("<b>é.jpg", photo), ("empty.jpg", b""), ("two.png", saved(both(), "PNG")), ("x.txt", b"words")]
    results = server.client.post("/v1/predict/batch", files=[("files", each) for each in files]).json()["results"]
    assert [each["filename"] for each in results] == [name for name, _ in files]
    assert results[0] == {"filename": "<b>é.jpg", "result": estimator.predict(photo).model_dump()}
    assert [each.get("error", {}).get("code") for each in results] == [None, "empty_image", None, "not_an_image"]


FORM = {"content-type": "multipart/form-data; boundary=b"}


@pytest.mark.parametrize(
    ("request_", "status", "code"),
    [
        ({}, 400, "empty_image"),
        ({"content": b"SECRET words"}, 415, "not_an_image"),
        ({"content": saved(astronaut())[:9000]}, 400, "unreadable_image"),
        ({"files": {"photo": b"SECRET"}}, 422, "missing_file"),
        ({"files": [("file", b"SECRET")] * 2}, 422, "missing_file"),
        ({"json": {"image": "http://127.0.0.1/SECRET.jpg"}}, 400, "bad_request"),
        ({"json": ["SECRET"]}, 400, "bad_request"),
        ({"content": b"SECRET", "headers": FORM}, 400, "bad_request"),
        (
            {"content": b"--b\r\nContent-Disposition: form-data; name=file\r\n\r\nSECRET", "headers": FORM},
            400,
            "bad_request",
        ),
        ({"content": b"SECRET", "headers": {"content-type": "multipart/form-data"}}, 400, "bad_request"),
    ],
)
def test_bad_input_gets_its_code_and_no_echo(server, request_, status, code):
    assert "SECRET" not in problem(server.client.post("/v1/predict", **request_), status, code) + server.log.read_text()


def test_unknown_routes_and_methods_are_problems_too(server):
    problem(server.client.get("/v2"), 404, "not_found")
    problem(server.client.get("/v1/predict"), 405, "method_not_allowed")


PIECES = [b"--b", b"--b--", b"\r\n", b"\r\n\r\n", b'Content-Disposition: form-data; name="file"', b"; filename*=x''%ff"]


@given(
    st.lists(st.sampled_from(PIECES) | st.binary(max_size=9)),
    st.sampled_from(["predict", "predict/batch", "predict/person", "progress"]),
)
def test_any_jumble_of_multipart_gets_a_4xx(server, pieces, route):
    response = server.client.post(f"/v1/{route}", content=b"--b\r\n" + b"".join(pieces), headers=FORM)
    assert response.status_code == response.json()["status"] < 500


def test_a_large_upload_never_touches_the_disk(server, photo):
    worker = psutil.Process(server.process.pid)
    before = {file.path for file in worker.open_files()}
    body = b"--b\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\n" + photo + bytes(30_000_000)

    def slowly():
        yield body  # larger than the socket's buffers, so most has been read when this returns
        assert {file.path for file in worker.open_files()} == before
        yield b"\r\n--b--\r\n"

    assert server.client.post("/v1/predict", content=slowly(), headers=FORM).json()["faces"]
    assert not [path for path in server.temporary.rglob("*") if path.is_file() and path.stat().st_size]


def test_model_and_health(server, estimator):
    model = server.client.get("/v1/model").json()
    assert model["model"] == estimator.bundle.id
    assert model["metrics"]["fgnet"]["mae"] < 5.5
    assert (model["limits"]["max_faces"], model["limits"]["max_batch_files"]) == (200, 64)
    assert server.client.get("/healthz").json() == {"status": "ok"}


def test_logs_are_json_with_request_ids_and_nothing_of_the_user(server, photo):
    files = {"file": ("my-name.jpg", photo)}
    ids = [
        server.client.post("/v1/predict", files=files, headers={"x-request-id": each}).headers["x-request-id"]
        for each in ("trace-7", 'a "b')
    ]
    assert ids[0] == "trace-7"
    assert ids[1].isalnum()
    wait_until(lambda: ids[1] in server.log.read_text())
    lines = {line.get("request_id"): line for line in map(json.loads, server.log.read_text().splitlines())}
    assert (lines["trace-7"]["route"], lines["trace-7"]["status"]) == ("/v1/predict", 200)
    assert "my-name" not in server.log.read_text()


def test_by_default_only_loopback_and_no_cors(server):
    listening = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in listening if each.status == "LISTEN"} == {"127.0.0.1"}
    assert (
        "access-control-allow-origin" not in server.client.get("/v1/model", headers={"origin": "http://a.test"}).headers
    )


def test_progress(server, photo):
    family = [("family", ("aunt.jpg", photo))]
    files = [("file", ("me.jpg", saved(both())))]
    alone, with_family = (
        server.client.post("/v1/progress", data={"target_age": 70, "face": 1}, files=files + extra)
        for extra in ([], family)
    )
    assert (alone.headers["content-type"], alone.headers["x-synthesized"]) == ("image/png", "true")
    assert Image.open(io.BytesIO(alone.content)).size == both().size
    assert with_family.status_code == 200
    assert with_family.content != alone.content
    assert "target_age" in problem(server.client.post("/v1/progress", files=files), 422, "bad_option")
    blank = ("family", ("wall.jpg", saved(Image.new("RGB", (99, 99)))))
    refused = server.client.post("/v1/progress", data={"target_age": 70}, files=[*files, *family, blank])
    assert "Family photo 2" in problem(refused, 422, "no_face")


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    settings = {"max_image_bytes": 200_000, "max_batch_bytes": 600_000, "max_batch_files": 3, "max_pixels": 400_000}
    with serving(
        tmp_path_factory.mktemp("strict"), api_keys="one, two", cors_origins="http://a.test", **settings
    ) as running:
        running.client.headers["x-api-key"] = "two"
        yield running


def test_keys(strict):
    def status(path, **headers):
        return strict.client.get(path, headers={"x-api-key": ""} | headers).status_code

    assert [status(path) for path in ("/v1/model", "/metrics", "/healthz", "/", "/openapi.json")] == [
        401,
        401,
        200,
        200,
        200,
    ]
    assert [status("/v1/model", authorization=each) for each in ("Bearer one", "Bearer on", "Basic one")] == [
        200,
        401,
        401,
    ]
    for route in ("predict", "predict/batch", "predict/person", "preview", "progress"):
        problem(strict.client.post(f"/v1/{route}", headers={"x-api-key": "three"}), 401, "unauthorized")


def test_cors_allows_only_the_listed_origin(strict):
    answers = [strict.client.get("/v1/model", headers={"origin": each}) for each in ("http://a.test", "http://b.test")]
    assert [each.headers.get("access-control-allow-origin") for each in answers] == ["http://a.test", None]


def test_limits(strict, photo):
    post, padded = strict.client.post, photo.ljust(200_000, b"\0")
    assert post("/v1/predict", content=padded).json() == post("/v1/predict", files={"file": padded}).json()
    assert post("/v1/predict", json={"image": base64.encodebytes(padded).decode()}).status_code == 200
    for request in (
        {"content": padded + b"!"},
        {"files": {"file": padded + b"!"}},
        {"content": iter([padded] * 9)},
        {"json": {"image": base64.b64encode(padded + b"!").decode()}},
        {"content": saved(Image.new("L", (1000, 401)))},
    ):
        problem(post("/v1/predict", **request), 413, "too_large")
    problem(post("/v1/predict/batch", files=[("files", b"")] * 4), 413, "too_large")
    problem(post("/v1/predict/batch", files=[("files", padded * 2)] * 2), 413, "too_large")
    first, second = post("/v1/predict/batch", files=[("files", padded + b"!"), ("files", photo)]).json()["results"]
    assert first["error"]["code"] == "too_large"
    assert second["result"]["faces"]


def test_a_header_that_promises_too_much_is_refused_before_the_body(server):
    with server.connect() as connection:
        connection.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000000\r\n\r\n")
        assert connection.recv(99).startswith(b"HTTP/1.1 413")
