"""agelens as a library in someone else's project."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, admiral, saved

HOST = """
import logging, os, sys, warnings
import cv2, numpy, pillow_heif, threadpoolctl
from PIL import AvifImagePlugin, Image, ImageFile, PngImagePlugin

def settings():
    modules = (Image, ImageFile, PngImagePlugin, AvifImagePlugin, pillow_heif.options)
    return [
        [{name: repr(value) for name, value in vars(module).items() if name.isupper()} for module in modules],
        Image.core.get_block_size(), cv2.utils.logging.getLogLevel(), cv2.getNumThreads(), numpy.geterr(),
        {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        list(warnings.filters), list(logging.root.handlers), dict(os.environ),
    ]

Image.init()
warnings.simplefilter("error")
before = settings()

import agelens, agelens_train, app.models, train

assert agelens.__file__.startswith(sys.argv[1]) and agelens_train.__file__.startswith(sys.argv[1])
assert (app.models.OWNER, train.OWNER) == ("host", "host")
estimator = agelens.Estimator()
for name in ("me.jpg", "me.heic"):
    with open(name, "rb") as file:
        assert len(estimator.predict(file).faces) == 1
agelens.Progressor(estimator).progress("me.jpg", 30)
assert os.environ.pop("ORT_DISABLE_TELEMETRY") == "1"
for number, (earlier, now) in enumerate(zip(before, settings())):
    assert now == earlier, number
print(agelens.__version__, Image.MAX_IMAGE_PIXELS)
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """A folder with this tree's agelens alone; its dependencies are the test environment's."""
    work = tmp_path_factory.mktemp(request.param)
    source, pip = work / "source", (sys.executable, "-m", "pip")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    for folder in ("app", "train", "models"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if request.param == "wheel":
        call(*pip, "wheel", *offline, "--wheel-dir", work, source)
        (package,) = work.glob("*.whl")
    else:
        if not shutil.which("git"):
            pytest.skip("needs git")
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit --no-gpg-sign -m all"):
            call("git", *step.split(), cwd=source)
        package = f"git+{source.as_uri()}"
    call(*pip, "install", *offline, "--no-compile", "--target", work / "site", package)
    return work / "site"


@pytest.mark.parametrize("regular_package", [True, False])
def test_a_project_with_its_own_app_and_train_is_left_as_it_was(installed, tmp_path, photo, regular_package):
    (tmp_path / "app").mkdir()
    for name in ("app/models.py", "train.py", *["app/__init__.py"] * regular_package):
        (tmp_path / name).write_text("OWNER = 'host'")
    (tmp_path / "main.py").write_text(HOST)
    (tmp_path / "me.jpg").write_bytes(photo)
    (tmp_path / "me.heic").write_bytes(saved(admiral(), "HEIF", enc_params={"preset": "ultrafast"}))
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    options = {"cwd": tmp_path, "env": environment | {"PYTHONPATH": str(installed)}}

    version, limit = call(sys.executable, "main.py", installed, **options).split()
    assert int(limit) == 89_478_485
    names = {path.name for path in installed.iterdir()}
    assert names == {"agelens", "agelens_train", f"agelens-{version}.dist-info", "bin"}
    assert (installed / "agelens" / "py.typed").exists()
    assert "me.jpg" in call(installed / "bin" / "agelens", "predict", "me.jpg", **options)
