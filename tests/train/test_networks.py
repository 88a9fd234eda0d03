"""The commands that rebuild the default bundle, for a few steps each."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import skimage.data
from PIL import Image

from agelens import Estimator, Progressor
from agelens.bundle.folder import Folder
from agelens.vision.decode import decode
from agelens.vision.geometry import square_frame
from agelens.vision.network import Network
from tests.support import SHARED, admiral, astronaut, both, run

torch = pytest.importorskip("torch", reason="needs the networks extra")
DISTILLING = ("--teacher", "default", "--unlabelled", "prints")
QUICK = ("--steps", 12, "--no-pretrained")


def test_the_detector_trains_and_exports(tmp_path, research_rows):
    scenes = research_rows("wider", "test")
    scenes[scenes["file"].isin(scenes["file"].unique()[:20])].assign(split="train").to_csv(
        tmp_path / "scenes.csv", index=False
    )
    research_rows("utkface", "val").head(20).assign(split="train").to_csv(tmp_path / "faces.csv", index=False)
    for folder, photo in (("people", both()), ("things", Image.fromarray(skimage.data.chelsea()))):
        (tmp_path / folder).mkdir()
        photo.save(tmp_path / folder / "photo.jpg")
    labeller = SHARED / "peers" / "yunet_n_dynamic.onnx"
    run(
        "agelens_train",
        "detector",
        "scenes.csv",
        "faces.csv",
        "--out",
        "new",
        *("--labeller", labeller, "--unlabelled", "people", "--faceless", "things"),
        *QUICK,
        cwd=tmp_path,
    )
    assert Folder(tmp_path / "new").manifest.training_data["detector"].keys() == {"scenes", "faces", "people", "things"}
    detector = Folder(tmp_path / "new").stage("detector")
    assert detector.proposer(np.zeros((1, 48, 160, 3), np.uint8)).shape == (1, 4, 6, 20)
    _, boxes, landmarks = detector.check(decode(admiral()), np.array([[[300.0, 0, 100], [0, 300, 50]]]))
    assert np.abs(landmarks - (250, 200)).max() < 150
    assert 100 < boxes[0, 3] < 300


def test_the_labeller_teaches_sure_faces_and_none_from_a_faceless_photo(tmp_path):
    from agelens_train.networks.labeller import Labeller

    if not (yunet := SHARED / "peers" / "yunet_n_dynamic.onnx").exists():
        pytest.skip("needs the peers' weights")
    both().save(path := tmp_path / "both.jpg")
    people, faceless = Labeller(yunet).unlabelled(path), Labeller(yunet).faceless(path)
    assert people.valid.sum() == 2
    assert np.isfinite(people.landmarks[people.valid]).all()
    assert (len(faceless.boxes), faceless.valid.any()) == (2, False)


def test_the_detector_s_networks_are_read_back_for_a_warm_start(estimator):
    from agelens_train.networks.proposer import Proposer
    from agelens_train.networks.verifier import verifier_network
    from agelens_train.networks.warm_start import load_exported

    detector, photo = estimator.bundle.detector, decode(both())
    frames = np.array([square_frame((x, 170), side) for x in (220, 500, 770) for side in (160, 240, 330)])
    for model, network in ((Proposer(), detector.proposer), (verifier_network(False), detector.verifier)):
        crops = np.array(
            [photo.crop(frame, 96 if network is detector.proposer else detector.view.side) for frame in frames]
        )
        load_exported(model, network, torch.from_numpy(crops))
        given, expected = model(torch.from_numpy(crops)).detach().numpy(), network(crops)
        assert np.abs(given - expected).mean() < 0.05 * expected.std()  # rounding to 8 bits is not read back


def test_descriptor_fit_and_appearance_build_on_each_other(tmp_path, research_rows):
    research_rows("utkface", "val").iloc[::6].assign(split="").to_csv(tmp_path / "faces.csv", index=False)
    research_rows("fgnet", "test").head(40).to_csv(tmp_path / "prints.csv", index=False)
    (tmp_path / "prints").mkdir()
    both().save(tmp_path / "prints" / "two.jpg")
    run("agelens_train", "descriptor", "faces.csv", *DISTILLING, "--out", "new", "--steps", 60, cwd=tmp_path)
    run("agelens_train", "fit", "faces.csv", "--method", "svr", "--base", "new", "--out", "new", cwd=tmp_path)
    run(
        "agelens_train",
        "appearance",
        "faces.csv",
        "prints.csv",
        "--base",
        "new",
        "--out",
        "new",
        "--train-points",
        *QUICK,
        cwd=tmp_path,
    )
    estimator = Estimator(tmp_path / "new")
    assert estimator.bundle.manifest.settings["descriptor"]["steps"] == 60
    assert estimator.bundle.manifest.training_data["descriptor"]["prints"] in (1, 2)  # one may be held out
    assert estimator.predict(admiral()).faces[0].age.years > 20
    assert (np.asarray(Progressor(estimator).progress(admiral(), 5)) != np.asarray(admiral())).any()


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    from agelens_train.networks import loop
    from agelens_train.networks.export import to_onnx
    from agelens_train.networks.proposer import Proposer

    def sample(random):
        return (random.integers(0, 256, (32, 32, 3), np.uint8),)

    def trained(name, stop_at=None):
        calls = iter(range(99))

        def loss(cells):
            if next(calls) == stop_at:
                raise KeyboardInterrupt
            return {"size": cells.square().mean()}

        torch.manual_seed(0)
        return loop.train(Proposer(), sample, loss, loop.Schedule(9, 4, 0.01), tmp_path / name)

    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        trained("broken.pt", stop_at=5)
    pixels = sample(np.random.default_rng(0))[0][None]
    resumed = Network(to_onnx(trained("broken.pt"), 32))(pixels)
    np.testing.assert_allclose(resumed, trained("whole.pt")(torch.from_numpy(pixels)).detach(), atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_keeps_directions_and_evens_their_lengths(shape):
    from agelens_train.networks.muon import orthogonalized

    left, lengths, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    uneven = torch.from_numpy(left * np.geomspace(1, 0.05, len(lengths)) @ right)
    in_own_axes = left.T @ orthogonalized(uneven).numpy() @ right.T
    np.testing.assert_allclose(in_own_axes, np.eye(len(lengths)), atol=0.35)


def test_labels_draw_the_teacher_s_answer_by_how_far_they_are_trusted():
    from agelens_train.networks.teacher import with_labels

    rows = pd.DataFrame(
        [
            ("true", False, 40, 40, 1),
            ("true", False, 99, 99, np.nan),  # a wrong label
            ("true", False, 20, 39, 0),
            *(("by eye", True, age, age, np.nan) for age in (25, 25, 35)),  # this source's labels lean young
            ("unlabelled", True, np.nan, np.nan, np.nan),
        ],
        columns=["source", "estimated", "low", "high", "gender"],
    )
    years, male = with_labels(rows, np.full(7, 30.0), np.full(7, 0.6))
    np.testing.assert_allclose(years, [36, 39, 30, 30, 30, 33.5, 30])
    np.testing.assert_allclose(male, [0.8, 0.6, 0.3, 0.6, 0.6, 0.6, 0.6])


def face_crops(side, count):
    random, photos = np.random.default_rng(0), [decode(admiral()), decode(astronaut())]
    frames = [square_frame(random.uniform(150, 300, 2), random.uniform(120, 400)) for _ in range(count)]
    return torch.from_numpy(np.array([photos[index % 2].crop(frame, side) for index, frame in enumerate(frames)]))


def test_a_warm_start_begins_with_the_base_s_answers(estimator):
    from agelens_train.networks.descriptor import Student, frozen, warm_start

    base, student = estimator.bundle.descriptor, Student(pretrained=False)
    photos = [decode(each) for each in (admiral(), astronaut())]
    faces = [base.view.cut(photo, estimator.bundle.detector.detect(photo).faces[0].landmarks) for photo in photos]
    warm_start(student, base, base.view.shown(faces))
    np.testing.assert_allclose(frozen(student).describe(faces).chances, base.describe(faces).chances, atol=1e-3)


def test_weights_that_make_up_for_each_other_err_less_in_8_bits(monkeypatch):
    from agelens_train.networks import export
    from agelens_train.networks.mobilenet import MobileNet

    torch.manual_seed(0)
    network, (crops, others) = MobileNet(2, pretrained=False), face_crops(32, 96).split(64)
    with torch.no_grad():
        for _ in range(30):
            network(crops)
        exact = network.eval()(others).numpy()

    def error():
        return np.abs(export.quantized(deepcopy(network), crops)(others.numpy()) - exact).mean() / exact.std()

    compensated = error()
    monkeypatch.setattr(export, "round_weights", lambda *_: None)
    assert compensated < min(0.05, 0.9 * error())


def test_the_segmenter_learns_from_labels_and_exports_in_half_precision(tmp_path, monkeypatch, estimator):
    from agelens.aging.parts import BEARD, HAIR
    from agelens_train.networks import segmenter
    from agelens_train.networks.loop import Schedule

    def labels(heads, _):
        """In place of the labellers, whose weights are a large download: all is hair, and nothing else is there."""
        return np.full((len(heads), 20, 20, 4), (9, -9, -9, -9), np.float32)

    monkeypatch.setattr(segmenter, "part_logits", labels)
    astronaut().save(tmp_path / "head.jpg")
    rows = segmenter.head_rows([tmp_path], estimator.bundle.detector, None)
    finder, schedule = estimator.bundle.aging.finder, Schedule(steps=40, batch=2, learning_rate=0.02)
    trained = segmenter.train_segmenter(rows, finder, tmp_path, tmp_path, schedule, pretrained=False)
    chances = trained.parts(decode(astronaut()), rows["landmarks"][0]).chances
    assert chances[30:50, 30:50, HAIR].mean() > 0.7 > 0.1 > chances[..., BEARD].mean()
    assert len(trained.network.model) < 800_000


def test_the_probe_outvotes_wrong_labels_and_skips_unknown_ones():
    from agelens_train.networks.part_labels import fitted_probe

    random = np.random.default_rng(0)
    features = torch.from_numpy(random.standard_normal((4000, 5), np.float32))
    truth = features[:, :2] > 0
    rough = (truth ^ torch.from_numpy(random.random((4000, 2)) < 0.25)).float()
    rough[::2, 1] = torch.nan
    assert ((fitted_probe(features, rough)(features) > 0) == truth).float().mean() > 0.95
