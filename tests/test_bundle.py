import shutil
from pathlib import Path

import pytest

from agelens import Estimator
from agelens.bundle.folder import Bundle, Folder
from agelens.bundle.names import DEFAULT
from agelens.bundle.writing import Draft
from agelens.errors import BundleError
from tests.support import admiral, run

FILES = sorted(Folder().manifest.files)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DEFAULT, tmp_path / "default")


def whole_default():
    return Draft().inherit(Folder(), Folder().manifest.stages)


def test_the_default_is_small_and_answers_through_olpp_and_larr():
    manifest = Folder().manifest
    assert sum(file.stat().st_size for file in DEFAULT.iterdir()) <= 25e6
    assert [model["kind"] for model in manifest.stages["heads"]["ages"]] == ["larr", "larr"]
    assert manifest.settings["heads"]["components"] > 0
    assert "fgnet" not in {*manifest.training_data["descriptor"], *manifest.training_data["heads"]}


@pytest.mark.parametrize("name", [*FILES, "manifest.json"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-9])], ids=["gone", "cut"]
)
def test_a_damaged_file_is_named(copy, name, damage):
    damage(copy / name)
    with pytest.raises(BundleError, match=name):
        Bundle.load(copy)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_newer_bundle_stops_start_up(copy, workers):
    (copy / "manifest.json").write_text('{"format": 99}')
    assert (
        "manifest.json has format 99" in run("agelens", "serve", "--model", copy, "--workers", workers, status=2).stderr
    )


def test_a_rewritten_bundle_is_the_same_and_keeps_other_files(copy, estimator):
    (copy / "notes.txt").write_text("mine")
    whole_default().write(copy)
    assert Estimator(copy).predict(admiral()).faces == estimator.predict(admiral()).faces
    assert (copy / "notes.txt").read_text() == "mine"
    assert [path.name for path in copy.parent.iterdir()] == ["default"]


@pytest.mark.parametrize("failing", ["write_bytes", "write_text", "rename"])
def test_an_interrupted_write_leaves_the_old_bundle(copy, estimator, monkeypatch, failing):
    original = getattr(Path, failing)

    def interrupted(path, *arguments, **options):
        if "new" in (path.name, path.parent.name):
            raise KeyboardInterrupt
        return original(path, *arguments, **options)

    monkeypatch.setattr(Path, failing, interrupted)
    with pytest.raises(KeyboardInterrupt):
        Draft().inherit(Folder(), ["detector"]).write(copy)
    assert Bundle.load(copy).id == estimator.bundle.id


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(BundleError, match="not a bundle"):
        whole_default().write(tmp_path)


def test_an_unfinished_bundle_says_what_it_lacks(tmp_path):
    Draft().inherit(Folder(), ["detector", "descriptor"]).write(tmp_path / "half")
    with pytest.raises(BundleError, match="has no heads"):
        Estimator(tmp_path / "half")
