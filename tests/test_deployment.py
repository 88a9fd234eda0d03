"""The Dockerfile's own steps, run without Docker in a clean folder, and the files in deploy/."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from agelens import __version__
from agelens.api.settings import Settings
from agelens.bundle.folder import Folder
from tests.support import ROOT, serving

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", " ")
MODEL = re.search(r"AGELENS_MODEL=/opt/agelens/(\S+)", DOCKERFILE)[1]


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def steps(prefix):
    return [step.replace("/opt/agelens", str(prefix)) for step in instructions("RUN")]


def built(tmp_path, model):
    pytest.importorskip("build", reason="installs packages, so it runs only with the ci extra")
    source, prefix = tmp_path / "src", tmp_path / "opt"
    source.mkdir()
    for *names, target in (shlex.split(line) for line in instructions("COPY") if "--from" not in line):
        for name in names:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # in place of the base image's
    environment = os.environ | {"MODEL": model, "PYTHONPATH": "", "PATH": path}
    for step in steps(prefix):
        subprocess.run(step, shell=True, cwd=source, check=True, env=environment)
    shutil.rmtree(source)
    return prefix


def test_the_image_has_the_project_s_python():
    versions = {re.match(r"python:([\d.]+)-", base)[1] for base in instructions("FROM")}
    assert versions == {(ROOT / ".python-version").read_text().strip()}


def test_the_image_s_steps_give_a_healthy_service(tmp_path, photo, estimator):
    prefix = built(tmp_path, "default")
    assert sum(file.lstat().st_size for file in prefix.rglob("*") if file.is_file()) < 500e6  # links lead to Python

    program, *arguments = json.loads(instructions("ENTRYPOINT")[0]) + json.loads(instructions("CMD")[0])
    python, *check = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])
    with serving(tmp_path, [prefix / "bin" / program, *arguments], model=prefix / MODEL) as server:
        environment = os.environ | {"AGELENS_PORT": str(server.port)}
        subprocess.run([prefix / "bin" / python, *check], env=environment, check=True)
        assert server.client.post("/v1/predict", content=photo).json()["model"] == estimator.bundle.id
        assert server.client.get("/static/main.js").status_code == 200
    assert subprocess.run([prefix / "bin" / python, *check], env=environment, capture_output=True).returncode == 1
    hint = subprocess.run([prefix / "bin" / "agelens-train", "--help"], cwd=tmp_path, capture_output=True, text=True)
    assert "[train]" in hint.stderr
    assert (
        "[large]" in subprocess.run([prefix / "bin" / program, "pull", "large"], capture_output=True, text=True).stderr
    )


def test_the_image_s_steps_can_bake_in_the_large_bundle(tmp_path, photo, large):
    prefix = built(tmp_path, "large")
    assert (prefix / MODEL).stat().st_mode & 0o005 == 0o005  # the service runs as another user
    with serving(tmp_path, [prefix / "bin" / "agelens", "serve"], model=prefix / MODEL) as server:
        assert server.client.post("/v1/predict", content=photo).json()["model"] == Folder(large).id


def test_kubernetes_objects_fit_their_schemas():
    validator = pytest.importorskip("kubernetes_validate", reason="needs the ci extra")
    objects = list(yaml.safe_load_all((ROOT / "deploy" / "kubernetes.yaml").read_text()))
    for each in objects:
        validator.validate(each, "1.32", strict=True)
    assert [each["kind"] for each in objects] == ["Deployment", "Service", "HorizontalPodAutoscaler"]


def test_the_manifests_name_this_release_and_need_their_secret():
    manifests = "".join(file.read_text() for file in (ROOT / "deploy").glob("*.yaml"))
    assert set(re.findall(r"image: agelens:(\S+)", manifests)) == {__version__}
    pod = next(yaml.safe_load_all((ROOT / "deploy" / "kubernetes.yaml").read_text()))["spec"]["template"]["spec"]
    (keys,) = pod["containers"][0]["env"]
    assert keys["name"] == "AGELENS_API_KEYS"
    assert not keys["valueFrom"]["secretKeyRef"].get("optional")


def test_deployment_files_and_docs_name_only_real_settings():
    files = [ROOT / "Dockerfile", ROOT / "README.md", *(ROOT / "deploy").iterdir(), *(ROOT / "docs").glob("*.md")]
    named = {name for file in files for name in re.findall(r"AGELENS_([A-Z_]+)", file.read_text())}
    assert named - {"CACHE", "API_KEY"} == {name.upper() for name in Settings.model_fields}
