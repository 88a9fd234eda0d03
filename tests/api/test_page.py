"""The web page in headless Chromium. Screenshots are left in each test's temporary folder."""

import base64
import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from tests.support import admiral, astronaut, both, saved, serving

playwright = pytest.importorskip("playwright.sync_api", reason="needs the ci extra")
expect = playwright.expect
expect.set_options(timeout=60_000)
ODD_NAME = "<img src=x> it's, odd.jpg"
SEND_FILE = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], "a.jpg"));
  const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
  document.dispatchEvent(new Kind(kind, {dataTransfer: data, clipboardData: data}));
}"""
KEEP_STREAMS = """() => {
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  window.streams = [];
  navigator.mediaDevices.getUserMedia = (wanted) => (streams.push(open(wanted)), streams.at(-1));
}"""
CAMERA_STATES = "Promise.all(streams).then((all) => all.map((stream) => stream.active))"
MOUNTED = """
import os, uvicorn
from fastapi import FastAPI
from agelens.api import create_app

app = FastAPI()
app.mount("/age", create_app())
app.get("/readyz")(lambda: {})
uvicorn.run(app, port=int(os.environ["AGELENS_PORT"]))
"""
KEY = "ключ it's"
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    film = tmp_path_factory.mktemp("camera") / "film.mjpeg"
    film.write_bytes(saved(admiral()) * 3)
    camera = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={film}",
    ]
    with playwright.sync_playwright() as driver:
        offline = ["--disable-quic", "--disable-background-networking"]
        yield driver.chromium.launch(executable_path=chromium, args=camera + offline)


@pytest.fixture
def page(browser, server, tmp_path):
    page, crashes, addresses = browser.new_page(viewport={"width": 1200, "height": 900}), [], []
    page.on("pageerror", lambda error: crashes.append(error))
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(server.url)
    expect(page.locator("#sample .box")).to_have_count(4)
    yield page
    page.screenshot(path=tmp_path / "page.png", full_page=True)
    page.close()
    assert not crashes
    assert not [each for each in addresses if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", each)]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("guarded"), api_keys=KEY, max_image_bytes=2**20, max_faces=1) as running:
        yield running


@pytest.fixture(scope="module")
def crowd():
    head = astronaut().crop((150, 40, 300, 200))
    return saved(Image.fromarray(np.tile(np.asarray(head), (5, 8, 1))))


def upload(page, content, name="photo.jpg", to="#file"):
    page.set_input_files(to, {"name": name, "mimeType": "image/jpeg", "buffer": content})


def press(page, name):
    page.get_by_role("button", name=name).click()


def expect_aged(page):
    expect(page.locator("#save")).to_be_visible()


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def pixels_of(page, canvas):
    address = page.locator(canvas).evaluate("(canvas) => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))), int)


def expect_curl_to_repeat_the_answer(page, folder):
    """As a user would: save what the page offers, press Copy, and run the line."""
    expect(page.locator("#developer")).to_be_visible()
    for link in page.locator("#unsaved a").all():
        with page.expect_download() as download:
            link.click()
        download.value.save_as(folder / download.value.suggested_filename)
    page.context.grant_permissions(["clipboard-read"])
    press(page, "Copy")
    done = subprocess.run(page.evaluate("navigator.clipboard.readText()"), shell=True, cwd=folder, capture_output=True)
    assert json.loads(done.stdout) == json.loads(page.locator("#json").text_content())


def test_by_keyboard_from_photo_to_aging(page, tmp_path):
    (tmp_path / ODD_NAME).write_bytes(saved(both()))
    for _ in range(2):
        page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        expect(page.locator("#choose")).to_be_focused()
        page.keyboard.press("Enter")
    chooser.value.set_files(tmp_path / ODD_NAME)
    expect(page.locator(".card")).to_have_count(2)

    answer = json.loads(page.locator("#json").text_content())
    expect_curl_to_repeat_the_answer(page, tmp_path)
    photo, box = page.locator("#photo").bounding_box(), page.locator("#boxes .box").first.bounding_box()
    assert (box["x"] - photo["x"]) / photo["width"] == pytest.approx(answer["faces"][0]["box"]["x"] / 1024, abs=0.005)

    page.locator(".card").nth(1).press("Enter")
    expect(page.locator("#number")).to_have_text("2")
    page.locator("#target").press("End")
    expect(page.locator("#after-caption")).to_have_text("At 80, synthesized")
    change = np.abs(pixels_of(page, "#before") - pixels_of(page, "#after"))
    hair, face = np.array_split(change, 2)
    assert 1 < face.mean() < 15 < hair.mean()  # the same face in the same place, gone grey


def test_the_sample_shows_answers_and_aging_in_one_click_even_under_a_prefix(page, tmp_path):
    with serving(tmp_path, [sys.executable, "-c", MOUNTED]) as host:
        page.goto(f"{host.url}/age")
        press(page, "Try the sample")
        expect(page.locator(".card")).to_have_count(4)
        expect(page.locator("#chances")).to_contain_text("chance that the real age is from")
        expect_aged(page)
        expect_curl_to_repeat_the_answer(page, tmp_path)


def test_it_says_when_faces_were_too_small(page, photo):
    answer = {"image": {"width": 512, "height": 600}, "faces": [], "omitted": {"over_limit": 0, "too_small": 3}}
    page.route("**/v1/predict", lambda route: route.fulfill(json=answer))
    upload(page, photo)
    expect(page.locator("#status")).to_have_text("No face found. Left out as too small for an age: 3 faces.")
    expect(page.locator("#chosen")).to_be_hidden()


@pytest.mark.parametrize("kind", ["drop", "paste"])
def test_on_a_phone_sized_screen(page, photo, kind):
    page.set_viewport_size({"width": 360, "height": 720})
    page.evaluate(SEND_FILE, [kind, list(photo)])
    expect(page.locator("#status")).to_have_text("1 face found.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_in_a_crowd_on_a_phone_a_tap_chooses_that_face_and_the_slider_is_near(page, crowd):
    page.set_viewport_size(PHONE)
    upload(page, crowd)
    expect(page.locator(".card")).to_have_count(40)
    boxes = page.locator("#boxes .box").evaluate_all(
        "(all) => all.map((each) => each.getBoundingClientRect().toJSON())"
    )
    for index in (*range(0, 40, 7), 39):
        page.mouse.click(boxes[index]["x"] + 2, boxes[index]["y"] + 2)
        assert page.locator("#number").text_content() == str(index + 1)
    for near in (page.locator("#photo"), page.locator(".card").last, page.locator("#target")):
        expect(near).to_be_in_viewport(ratio=0.95)

    assert page.locator("#faces").evaluate("(list) => list.scrollLeft") > 0
    upload(page, crowd)
    expect(page.locator("#number")).to_have_text("1")
    assert page.locator("#faces").evaluate("(list) => list.scrollLeft") == 0


@pytest.mark.parametrize("format", ["HEIF", "TIFF", "WEBP"])
def test_it_shows_the_picture_that_the_service_saw(page, format):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    upload(page, saved(admiral().rotate(90, expand=True), format, exif=turned.tobytes()))
    expect(page.locator("#status")).to_have_text("1 face found.")
    shown = Image.open(io.BytesIO(page.locator("#photo").screenshot())).convert("RGB")
    assert np.abs(np.asarray(shown.resize((32, 32)), int) - admiral().resize((32, 32))).mean() < 10


@pytest.mark.parametrize(
    ("button", "status"), [("Take the photo", "1 face found."), ("Take a burst", "One answer from 1 of 5 shots.")]
)
def test_the_camera(page, tmp_path, button, status):
    page.evaluate(KEEP_STREAMS)
    press(page, "Use the camera")
    press(page, button)
    expect(page.locator("#status")).to_contain_text(status)
    assert page.evaluate(CAMERA_STATES) == [False]
    expect_curl_to_repeat_the_answer(page, tmp_path)


def test_cancel_turns_the_camera_off_after_a_double_click(page):
    page.evaluate(KEEP_STREAMS)
    page.locator("#use-camera").evaluate("(button) => { button.click(); button.click(); }")
    press(page, "Cancel")
    page.wait_for_function("() => !document.querySelector('video').srcObject.active")
    assert page.evaluate(CAMERA_STATES) == [False]


def test_relatives_add_up_and_belong_to_one_face(page, photo):
    upload(page, saved(both()))
    expect_aged(page)
    alone, relatives = pixels_of(page, "#after"), page.locator("#relatives li")
    page.get_by_text("Adjust the aging").click()
    upload(page, photo, ODD_NAME, to="#family")
    upload(page, saved(Image.new("RGB", (99, 99))), "wall.jpg", to="#family")
    expect(relatives).to_contain_text([ODD_NAME, "wall.jpg"])
    expect(page.locator("#aging-note")).to_contain_text("Family photo 2")
    press(page, "Remove wall.jpg")
    expect_aged(page)
    assert (pixels_of(page, "#after") != alone).any()

    for index, count in ((1, 0), (0, 1)):
        page.locator(".card").nth(index).click()
        expect(relatives).to_have_count(count)
    upload(page, saved(both()))
    expect(relatives).to_have_count(0)
    expect_aged(page)
    assert (pixels_of(page, "#after") == alone).all()


def test_real_age_and_strength_reach_the_service(page, photo):
    upload(page, photo)
    page.get_by_text("Adjust the aging").click()

    def change():
        expect_aged(page)
        return np.abs(pixels_of(page, "#before") - pixels_of(page, "#after")).mean()

    usual = change()
    page.locator("#strength").press("End")
    assert change() > usual
    page.locator("#from-age").fill(page.locator("#target").input_value())
    page.keyboard.press("Enter")
    assert change() < usual


def test_a_failed_aging_leaves_no_old_picture(page, photo):
    upload(page, photo)
    expect_aged(page)
    page.route("**/v1/progress", lambda route: route.abort())
    page.locator("#target").press("End")
    expect(page.locator("#aging-note")).to_have_text("The service cannot be reached.")
    expect(page.locator("#save")).to_be_hidden()
    assert not pixels_of(page, "#after").any()


def test_a_face_too_small_to_age_has_no_slider(page):
    upload(page, saved(ImageOps.scale(admiral(), 0.2)))
    expect(page.locator("#aging-note")).to_contain_text("too small")
    expect(page.locator("#target")).to_be_hidden()
    assert "synthesized" not in page.locator("main").inner_text()


def test_an_error_is_readable(page):
    upload(page, b"words")
    expect(page.get_by_role("alert")).to_contain_text("not a JPEG")


def test_a_dropped_folder_is_named_as_one(page, tmp_path):
    (tmp_path / "holiday").mkdir()
    session, data = page.context.new_cdp_session(page), {"items": [], "files": [str(tmp_path / "holiday")]}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": data | {"dragOperationsMask": 1}}
        )
    expect(page.get_by_role("alert")).to_contain_text("holiday cannot be read. It may be a folder")


def test_a_hung_request_spins_then_gives_up(page, photo):
    page.evaluate("""() => {
      window.timers = [];
      AbortSignal.timeout = () => (timers.push(new AbortController()), timers.at(-1).signal);
    }""")
    page.route("**/v1/predict", lambda route: None)
    with page.expect_request("**/v1/predict"):
        upload(page, photo)
    expect(page.locator("#status.busy")).to_be_visible()
    page.evaluate("timers.at(-1).abort()")
    expect(page.get_by_role("alert")).to_contain_text("took too long")
    expect(page.locator("#status.busy")).to_have_count(0)
    page.unroute("**/v1/predict")
    press(page, "Try again")
    expect(page.locator("#status")).to_have_text("1 face found.")


def test_keys_limits_and_a_pasted_photo_s_curl_line(page, guarded, photo, tmp_path):
    page.goto(guarded.url)
    page.evaluate(SEND_FILE, ["paste", list(saved(both(), quality=60))])
    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    enter_key(page, "鍵")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    enter_key(page, KEY)
    expect(page.locator("#status")).to_have_text("1 face found. Left out, past the service's limit: 1 smaller face.")
    assert "ключ" not in page.content()
    expect_curl_to_repeat_the_answer(page, tmp_path)

    upload(page, photo.ljust(3 * 2**19, b"\0"))
    expect(page.get_by_role("alert")).to_have_text("photo.jpg is 1.5 MB, and the limit is 1 MB.")


def test_the_docs_upload_a_file(page, server, photo):
    page.goto(f"{server.url}/docs")
    page.locator("#operations-agelens-predict .opblock-summary-control").click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("input[type=file]").set_input_files({"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photo})
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("detection_confidence")
