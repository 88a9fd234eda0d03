"""The commands that rebuild the default bundle, for a few steps each."""

import numpy as np
import pytest

from app import Estimator, Progressor
from app.bundle import Folder
from app.vision.decode import decode
from app.vision.network import Network
from tests.support import SHARED, admiral, run

torch = pytest.importorskip("torch", reason="needs the networks extra")
QUICK = ("--steps", 12, "--no-pretrained")


def test_the_detector_trains_and_exports(tmp_path, research_rows):
    scenes = research_rows("wider", "test")
    scenes[scenes["file"].isin(scenes["file"].unique()[:20])].assign(split="train").to_csv(
        tmp_path / "scenes.csv", index=False
    )
    research_rows("utkface", "val").head(20).assign(split="train").to_csv(tmp_path / "faces.csv", index=False)
    teacher = SHARED / "peers" / "yunet_n_dynamic.onnx"
    run("train", "detector", "scenes.csv", "faces.csv", "--out", "new", "--teacher", teacher, *QUICK, cwd=tmp_path)
    detector = Folder(tmp_path / "new").stage("detector")
    assert detector.proposer(np.zeros((1, 48, 160, 3), np.uint8)).shape == (1, 4, 6, 20)
    _, boxes, landmarks = detector.check(decode(admiral()), np.array([[[300.0, 0, 100], [0, 300, 50]]]))
    assert np.abs(landmarks - (250, 200)).max() < 150
    assert 100 < boxes[0, 3] < 300


def test_descriptor_fit_and_appearance_build_on_each_other(tmp_path, research_rows):
    research_rows("utkface", "val").iloc[::6].assign(split="").to_csv(tmp_path / "faces.csv", index=False)
    research_rows("fgnet", "test").head(40).to_csv(tmp_path / "prints.csv", index=False)
    run("train", "descriptor", "faces.csv", "--out", "new", "--steps", 60, cwd=tmp_path)
    run("train", "fit", "faces.csv", "--method", "svr", "--base", "new", "--out", "new", cwd=tmp_path)
    run(
        "train",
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
    assert estimator.predict(admiral()).faces[0].age.years > 20
    assert (np.asarray(Progressor(estimator).progress(admiral(), 5)) != np.asarray(admiral())).any()


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    from train.networks import loop
    from train.networks.export import to_onnx
    from train.networks.proposer import Proposer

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
