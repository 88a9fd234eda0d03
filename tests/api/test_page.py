"""The web page in headless Chromium. Screenshots are left in each test's temporary folder."""

import json
import re
import shutil
import subprocess

import pytest

from tests.support import admiral, both, saved, serving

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
        yield driver.chromium.launch(executable_path=chromium, args=[*camera, "--disable-quic"])


@pytest.fixture
def page(browser, server, tmp_path):
    page, crashes, addresses = browser.new_page(viewport={"width": 1200, "height": 900}), [], []
    page.on("pageerror", lambda error: crashes.append(error))
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(server.url)
    yield page
    page.screenshot(path=tmp_path / "page.png", full_page=True)
    page.close()
    assert not crashes
    assert not [each for each in addresses if not re.match(r"(blob:)?http://127\.0\.0\.1:|data:", each)]


def upload(page, content, name="photo.jpg"):
    page.set_input_files("#file", {"name": name, "mimeType": "image/jpeg", "buffer": content})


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
    line = page.locator("#curl").text_content()
    assert json.loads(subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True).stdout) == answer
    photo, box = page.locator("#photo").bounding_box(), page.locator(".box").first.bounding_box()
    assert (box["x"] - photo["x"]) / photo["width"] == pytest.approx(answer["faces"][0]["box"]["x"] / 1024, abs=0.005)

    page.locator(".card").nth(1).press("Enter")
    expect(page.locator("#aging-face")).to_have_text("2")
    page.locator("#target").press("End")
    expect(page.locator("#aging-note")).to_have_text("Shown at 80.")
    assert page.evaluate(
        "document.getElementById('before').toDataURL() !== document.getElementById('after').toDataURL()"
    )


@pytest.mark.parametrize("kind", ["drop", "paste"])
def test_on_a_phone_sized_screen(page, photo, kind):
    page.set_viewport_size({"width": 360, "height": 720})
    page.evaluate(SEND_FILE, [kind, list(photo)])
    expect(page.locator("#status")).to_have_text("1 face found.")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_camera(page):
    page.get_by_role("button", name="Use the camera").click()
    page.get_by_role("button", name="Take the photo").click()
    expect(page.locator(".card")).to_have_count(1)


def test_an_error_is_readable(page):
    upload(page, b"words")
    expect(page.get_by_role("alert")).to_contain_text("not a JPEG")


def test_it_asks_for_a_key_where_one_is_needed(page, photo, tmp_path):
    with serving(tmp_path, api_keys="open") as guarded:
        page.goto(guarded.url)
        upload(page, photo)
        page.get_by_label("API key").fill("open")
        page.keyboard.press("Enter")
        expect(page.locator(".card")).to_have_count(1)


def test_the_docs_upload_a_file(page, server, photo):
    page.goto(f"{server.url}/docs")
    page.locator("#operations-agelens-predict .opblock-summary-control").click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("input[type=file]").set_input_files({"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photo})
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("detection_confidence")
