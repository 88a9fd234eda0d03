import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from agelens import Estimator
from agelens.arrays import logistic
from agelens.bundle.folder import Bundle, Folder
from agelens.bundle.names import DEFAULT
from agelens.bundle.writing import Draft
from agelens.errors import BundleError
from agelens.predictors.calibration import Calibration
from agelens.predictors.heads import Heads
from agelens.predictors.linear import Affine
from agelens.vision.descriptors import NetworkDescriptor
from agelens.vision.geometry import square_frame, within
from agelens.vision.network import Network
from agelens.vision.view import STANDARD_VIEW
from tests.support import admiral, both, run

FILES = sorted(Folder().manifest.files.keys() - {"fitted_on.npz"})  # which serving never reads


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DEFAULT, tmp_path / "default")


def whole_default():
    return Draft().inherit(Folder(), Folder().manifest.stages)


def test_the_default_is_small_and_answers_through_olpp_and_larr():
    manifest = Folder().manifest
    assert sum(file.stat().st_size for file in DEFAULT.iterdir()) <= 25e6
    assert [model["base"]["kind"] for model in manifest.stages["heads"]["ages"]] == ["larr", "larr"]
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


def edited(folder, change):
    whole_default().write(folder)
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest["stages"])
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stages: stages.update(liveness=None), "the stage 'liveness' is unknown"),
        (lambda stages: stages["heads"]["gender"].update(kind="forest"), "in its heads, the kind 'forest' is unknown"),
        (lambda stages: stages["quality"].update(dark_below=9), "the field 'dark_below' of 'quality' is unknown"),
        (lambda stages: stages["quality"].pop("small_below"), "the field 'small_below' of 'quality' is missing"),
        (lambda stages: stages["quality"]["view"].pop("kind"), "a part has no kind"),
        (lambda stages: stages["calibration"]["knots"].update(key="gone"), "the array 'gone' is missing"),
        (lambda stages: stages["calibration"]["cues"].append("mood"), "the cue 'mood' is unknown"),
        (lambda stages: stages["calibration"]["cues"].pop(), "cues are named"),
    ],
)
def test_what_is_not_fully_known_is_refused(tmp_path, change, message):
    with pytest.raises(BundleError, match=message):
        Bundle.load(edited(tmp_path, change))


def test_stored_thresholds_decide_the_answer(tmp_path):
    small = edited(tmp_path / "small", lambda stages: stages["quality"].update(small_below=999))
    assert Estimator(small).predict(admiral()).faces[0].flags == ["small"]
    square = edited(tmp_path / "square", lambda stages: stages["detector"].update(narrowest=1))
    assert Estimator(square).predict(admiral()).faces == []


def mean_colour_network(side):
    """Takes exactly one crop of exactly this size."""
    nodes = [
        helper.make_node("Cast", ["pixels"], ["levels"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["levels"], ["mean"], axes=[1, 2], keepdims=0),
    ]
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, side, side, 3])
    graph = helper.make_graph(
        nodes, "mean", [pixels], [helper.make_tensor_value_info("mean", TensorProto.FLOAT, [1, 3])]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return Network(model.SerializeToString())


def test_a_descriptor_with_its_own_view_one_face_a_batch_and_no_age_layer(tmp_path, estimator):
    view = STANDARD_VIEW.reframed(square_frame((0.5, 0.5), 1.4), 144)
    errors = np.linspace(-5, 5, 11)
    calibration = Calibration(("greyness",), np.zeros(1), np.ones((2, 1)), np.ones((1, 2)), errors, logistic(errors))
    red = Heads(Affine(np.eye(3), 0.0), Affine(np.zeros(3), 0.0), (Affine(np.array([0.25, 0, 0]), 0.0),))
    draft = Draft({"descriptor": NetworkDescriptor(mean_colour_network(144), view, 1), "heads": red})
    draft.inherit(Folder(), ["detector", "quality"]).add("calibration", calibration, {}, {})
    draft.write(tmp_path)

    found = estimator.bundle.detector.detect(estimator.open(both()))
    wider = [within(STANDARD_VIEW.frame(face.landmarks), square_frame((0.5, 0.5), 1.4)) for face in found.faces]
    expected = [found.photo.crop(frame, 144)[..., 0].mean() / 4 for frame in wider]
    assert [face.age.years for face in Estimator(tmp_path).predict(both()).faces] == pytest.approx(expected, abs=0.06)

    draft.add("calibration", replace(calibration, cues=("spread_below",)), {}, {})
    draft.write(tmp_path)
    with pytest.raises(BundleError, match="spread_below"):
        Estimator(tmp_path).warm_up()


@pytest.mark.parametrize("value", [None, True, 3, 0.1, np.float32(0.1), math.inf, "npz", ("a", (None, 2.5))])
def test_plain_values_come_back_as_they_were(tmp_path, value):
    Draft({"heads": Affine(np.zeros(1), value)}).write(tmp_path)
    assert Folder(tmp_path).stage("heads").bias == value
