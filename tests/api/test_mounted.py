"""The app under a prefix in someone else's FastAPI service, with its docs in a browser."""

import shutil
import subprocess
import sys

import pytest

from tests.support import problem, serving

HOST = """
import logging, os, signal
import cv2, uvicorn
from fastapi import FastAPI
from PIL import Image

def process_state():
    root = logging.getLogger()
    return [Image.MAX_IMAGE_PIXELS, cv2.getNumThreads(), cv2.utils.logging.getLogLevel(), root.level,
            len(root.handlers), str(signal.getsignal(signal.SIGTERM)), os.getenv("PROMETHEUS_MULTIPROC_DIR")]

before = process_state()
from agelens.api import create_app

app = FastAPI()
app.mount("/age", create_app())
app.mount("/guarded", create_app(api_keys=["one"], max_faces=1))
after = process_state()
app.get("/readyz")(lambda: {"before": before, "after": after})

@app.middleware("http")
async def passing(request, call_next):
    return await call_next(request)

uvicorn.run(app, port=int(os.environ["AGELENS_PORT"]))
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("host"), [sys.executable, "-c", HOST]) as running:
        yield running


def test_routes_pages_and_errors_work_under_the_prefix(host, estimator, photo):
    get, post = host.client.get, host.client.post
    assert post("/age/v1/predict", content=photo).json() == estimator.predict(photo).model_dump()
    problem(post("/age/v1/predict", content=b"words"), 415, "not_an_image")
    problem(get("/age/v2"), 404, "not_found")
    assert get("/v2").json() == {"detail": "Not Found"}
    assert "static/main.js" in get("/age", follow_redirects=True).text
    assert get("/age/static/main.js").status_code == 200
    assert get("/age/openapi.json").json()["servers"] == [{"url": "/age"}]
    assert 'agelens_requests_total{route="/v1/predict",status="415"} 1' in get("/age/metrics").text


def test_keywords_are_settings(host):
    problem(host.client.get("/guarded/v1/model"), 401, "unauthorized")
    assert host.client.get("/guarded/v1/model", headers={"x-api-key": "one"}).json()["limits"]["max_faces"] == 1


def test_the_host_process_is_left_as_it_was(host):
    state = host.client.get("/readyz").json()
    assert state["after"] == state["before"]


def test_the_server_s_parent_imports_no_model_and_no_framework():
    program = (
        "import sys, agelens.api.server; print(*{'fastapi', 'onnxruntime', 'prometheus_client'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []


def test_try_it_out_sends_only_what_was_filled_in(host, photo):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the ci extra")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(60_000)
        page.goto(f"{host.url}/age/docs")
        page.locator("#operations-agelens-progress .opblock-summary-control").click()
        for status, code in ((401, "unauthorized"), (413, "too_large"), (503, "busy")):
            assert code in page.locator(f"tr[data-code='{status}'] .example").inner_text()
        page.get_by_role("button", name="Try it out").click()
        file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photo}
        page.locator("input[type=file]").first.set_input_files(file)
        with page.expect_response("**/age/v1/progress") as sent:
            page.get_by_role("button", name="Execute").click()
        assert sent.value.status == 200
        picture = page.locator(".live-responses-table img")
        picture.wait_for()
        plain = host.client.post("/age/v1/progress?target_age=65", files={"file": photo})
        assert sent.value.headers["content-length"] == plain.headers["content-length"]
