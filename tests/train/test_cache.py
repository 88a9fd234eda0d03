"""Nothing is answered from the cache, or resumed, after something that shapes it has changed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agelens.bundle.folder import Folder
from agelens.bundle.names import DEFAULT
from agelens.bundle.writing import Draft
from agelens.vision.descriptors import PixelDescriptor
from agelens.vision.geometry import square_frame
from agelens.vision.view import STANDARD_VIEW
from agelens_train import cache, cli
from agelens_train.faces import Copy, describe_faces, locate_faces
from tests.support import admiral, astronaut

WIDER = STANDARD_VIEW.reframed(square_frame((0.5, 0.5), 1.3), 144)


@pytest.fixture
def rows(tmp_path, estimator):
    astronaut().save(tmp_path / "a.jpg")
    return locate_faces(pd.DataFrame({"path": [tmp_path / "a.jpg"]}), estimator.bundle.detector, tmp_path)[0]


def test_another_detector_finds_the_faces_anew(rows, tmp_path, estimator):
    detector = estimator.bundle.detector
    other = replace(detector, view=replace(detector.view, context=1.3))
    assert (locate_faces(rows, other, tmp_path)[0]["landmarks"][0] != rows["landmarks"][0]).any()


@pytest.mark.parametrize("copy", Copy)
def test_another_view_is_described_anew_and_leaves_quality_as_it_was(rows, tmp_path, copy):
    usual, wider = (describe_faces(rows, PixelDescriptor(view), tmp_path, copy) for view in (STANDARD_VIEW, WIDER))
    assert np.abs(usual.features - wider.features).mean() > 0.1
    assert usual.quality == wider.quality


@pytest.mark.parametrize("file", ["agelens/vision/view.py", "agelens/vision/a/b.py", "agelens_train/networks/loop.py"])
def test_checkpoints_follow_the_code_but_not_its_comments(tmp_path, monkeypatch, file):
    monkeypatch.setattr(cache, "_ROOTS", (tmp_path,))
    monkeypatch.setattr(cache, "code_digest", cache.code_digest.__wrapped__)
    (tmp_path / file).parent.mkdir(parents=True)

    def folder(code):
        (tmp_path / file).write_text(code)
        return cache.checkpoint_folder(tmp_path, [])

    assert folder("SIDE = 112") == folder("SIDE = 112  # pixels") != folder("SIDE = 144")


def test_the_descriptor_resumes_only_from_the_same_detector_photos_and_labels(tmp_path, monkeypatch, estimator):
    training = pytest.importorskip("agelens_train.networks.descriptor", reason="needs the networks extra")
    monkeypatch.setattr("agelens_train.datasets.splits.with_folds", lambda rows: rows.assign(fold=1))

    def stop(*arguments):
        raise InterruptedError(next(each for each in arguments if isinstance(each, type(tmp_path))))

    def folder(base=None, age=78):
        (tmp_path / "faces.csv").write_text(f"file,age\na.jpg,{age}\n")
        with pytest.raises(InterruptedError) as stopped:
            cli.descriptor(
                [tmp_path / "faces.csv"], tmp_path / "out", teacher=DEFAULT, base=base, cache=tmp_path / "cache"
            )
        return stopped.value.args[0]

    monkeypatch.setattr(training, "train_descriptor", stop)
    monkeypatch.setattr("agelens_train.networks.teacher.teacher_targets", lambda *_: None)
    admiral().save(tmp_path / "a.jpg")
    detector = Folder().stage("detector")
    Draft({"detector": replace(detector, view=replace(detector.view, context=1.3))}).write(tmp_path / "other")
    first = folder()
    assert folder() == first
    assert folder(base=tmp_path / "other") != first
    assert folder(age=40) != first
    admiral().save(tmp_path / "a.jpg", quality=50)
    assert folder() != first
