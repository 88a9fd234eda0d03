"""Bundles that release 0.1.0 wrote give the answers that it gave."""

import io
import json
import subprocess
import tarfile

import pytest

from agelens import Estimator, Progressor
from agelens.bundle.folder import FORMAT, Folder
from agelens.bundle.upgrade import FORMAT_1_KINDS, upgraded
from agelens.bundle.writing import Draft
from tests.format_1.answers import answers
from tests.support import ROOT

RECORDED = ROOT / "tests" / "format_1"
TINY = ["network", "pixels", "bif", "aam"]
RELEASE = "76bd42b"
# Another processor rounds differently. Years, pixels and levels may move by their last digit, and chances a little.
TOLERANCES = {"confidence": 0.002, "detection_confidence": 0.002, "probability": 0.002}


def close_to(recorded, tolerance=0.11):
    if isinstance(recorded, dict):
        return {key: close_to(value, TOLERANCES.get(key, tolerance)) for key, value in recorded.items()}
    if isinstance(recorded, list):
        return [close_to(value, tolerance) for value in recorded]
    return pytest.approx(recorded, abs=tolerance) if isinstance(recorded, float) else recorded


def answers_of(folder):
    estimator = Estimator(folder)
    return answers(estimator, estimator.bundle.aging and Progressor(estimator))


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_text())


def stored(name):
    return json.loads((RECORDED / name / "manifest.json").read_text())


@pytest.mark.parametrize("name", TINY)
def test_a_format_1_bundle_keeps_its_answers_and_its_id(name):
    assert answers_of(RECORDED / name) == close_to(recorded(name))


@pytest.mark.parametrize("name", TINY)
def test_the_answers_survive_a_rewrite_in_todays_format(name, tmp_path):
    old = Folder(RECORDED / name)
    Draft().inherit(old, old.manifest.stages).write(tmp_path / name)
    assert json.loads((tmp_path / name / "manifest.json").read_text())["format"] == FORMAT
    expected = recorded(name)
    for prediction in expected["predict"].values():
        prediction["model"] = Folder(tmp_path / name).id
    assert answers_of(tmp_path / name) == close_to(expected)


def test_the_released_default_keeps_its_answers(tmp_path):
    try:
        command = ["git", "archive", f"{RELEASE}:models/default"]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        pytest.skip(f"needs git, and commit {RELEASE} in the history")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in files:
            (tmp_path / member.name).write_bytes(files.extractfile(member).read())
    assert answers_of(tmp_path) == close_to(recorded("default"))


def test_the_tiny_bundles_use_every_kind_and_stage_of_format_1():
    kinds, stages = set(), set()
    for name in TINY:
        assert stored(name)["format"] == 1
        json.loads(json.dumps(stored(name)["stages"]), object_hook=lambda node: kinds.add(node.get("kind")))
        stages |= set(stored(name)["stages"])
    assert kinds - {None} == set(FORMAT_1_KINDS)
    assert len(FORMAT_1_KINDS) == 22
    assert stages == {"detector", "descriptor", "gender_descriptor", "heads", "calibration", "aging"}


def test_the_upgrade_changes_nothing_but_its_result():
    manifest = stored("network")
    first = json.dumps(upgraded(stored("pixels")))
    assert upgraded(upgraded(manifest)) == upgraded(manifest) != manifest
    assert manifest == stored("network")
    assert json.dumps(upgraded(stored("pixels"))) == first


def test_the_thresholds_that_no_recorded_photo_comes_near_are_the_released_ones():
    bundle = Estimator(RECORDED / "network").bundle
    detector = bundle.detector
    assert (detector.plausible, detector.convincing, detector.size_slack) == (0.4, 0.95, 0.75)
    assert (detector.most_checked, bundle.quality.profile_beyond) == (2000, 0.55)
    assert {detector.view.detail, *(view.detail for view in bundle.views)} == {80}
    assert bundle.aging.finder.view.detail == pytest.approx(80 * 1.12)
