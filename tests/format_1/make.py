"""Wrote the tiny bundles beside this file, and recorded their answers, with the code of release 0.1.0.

    mkdir /tmp/0.1.0 && git archive 76bd42b | tar -xC /tmp/0.1.0
    PYTHONPATH=/tmp/0.1.0 python tests/format_1/make.py

Their weights are seeded noise, so their "faces" are any reddish patches and their ages mean nothing. They only have to
stay the same.
"""

import json
from pathlib import Path

import numpy as np
from answers import answers, photos
from app.aging.appearance import AamDescriptor, AppearanceModel
from app.aging.model import AgingModel, PaperTable
from app.aging.points import FINDER_VIEW, PointFinder
from app.bundle import Folder
from app.pipeline import Estimator
from app.predictors.calibration import Calibration
from app.predictors.decoders import Corrected, MedianScore, Quadratic, Thresholds, TopScore
from app.predictors.heads import Heads
from app.predictors.kernel import RbfExpansion
from app.predictors.larr import Larr
from app.predictors.linear import Affine, Chain
from app.progression import Progressor
from app.vision.bif import BifDescriptor
from app.vision.decode import decode
from app.vision.descriptors import NetworkDescriptor, PixelDescriptor
from app.vision.detect import Detector
from app.vision.geometry import fitted_frame, to_frame, to_photo
from app.vision.network import Network
from app.vision.normalize import TEMPLATE, normalize
from onnx import TensorProto, helper, numpy_helper
from train.writing import Draft

HERE = Path(__file__).parent
AGES = np.arange(5.0, 80, 5)
random = np.random.default_rng(0)


def noise(scale, *shape):
    return random.normal(0, scale, shape).astype(np.float32)


def network(pooling, steps, **weights):
    """Standardizes and pools the pixels, then runs `steps`: each an operator and the names of its weights."""
    steps = [
        ("Cast", [], {"to": TensorProto.FLOAT}),
        ("Sub", ["middle"], {}),
        ("Div", ["middle"], {}),
        ("Transpose", [], {"perm": [0, 3, 1, 2]}),
        ("AveragePool", [], pooling),
        *((operator, names, {}) for operator, *names in steps),
    ]
    ends = ["pixels", *map(str, range(len(steps)))]
    graph = helper.make_graph(
        [helper.make_node(kind, [ends[n], *names], [ends[n + 1]], **how) for n, (kind, names, how) in enumerate(steps)],
        "tiny",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["batch", "height", "width", 3])],
        [helper.make_tensor_value_info(ends[-1], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(value), name) for name, value in (weights | {"middle": 128}).items()],
    )
    return Network(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    )


def regressor(side, spread, mean):
    """Its outputs lie about `spread` from `mean`."""
    pooling = {"kernel_shape": [side // 8] * 2, "strides": [side // 8] * 2}
    steps = [("Flatten",), ("MatMul", "hidden"), ("Tanh",), ("Gemm", "weights", "bias")]
    return network(pooling, steps, hidden=noise(0.15, 192, 8), weights=noise(0.5, 8, len(mean)) * spread, bias=mean)


def detector():
    weights = noise(0.3, 4, 3, 1, 1)
    weights[0, :, 0, 0] = 8, -8, 0
    pooling = {"kernel_shape": [16, 16], "strides": [8, 8], "pads": [4] * 4}
    proposer = network(pooling, [("Conv", "weights", "bias")], weights=weights, bias=[-1.5, 0, 0, 0])
    mean = np.append([0.3, -0.2, 0, 0, 0], (TEMPLATE - 0.5) * 0.75)
    verifier = regressor(56, np.array([1.5, 0.4, 0.3] + 12 * [0.015]), mean)
    return Detector(proposer, verifier, 16, -0.25, np.array([0.4, 0.9, 0.1]), 0.65)


def aging_model():
    released = Folder().stage("aging")  # only for its mesh, so that the points form a face
    frame = released.appearance.frame
    eyes = fitted_frame(frame.mean_shape[[31, 36]], TEMPLATE[:2])
    finder = PointFinder(regressor(80, 0.004, to_frame(FINDER_VIEW, to_photo(eyes, frame.mean_shape)).ravel()))
    mean = np.append(frame.mean_shape, np.zeros(frame.raster.inside.sum())).astype(np.float32)
    appearance = AppearanceModel(frame, mean, 10.0, np.abs(noise(0.03, 3, len(mean))).astype(np.float16))
    return AgingModel(
        finder,
        appearance,
        released.sheet,
        np.array([2.0, 35, 80]),
        table=noise(2, 2, 3, 3),
        shading=noise(0.04, 2, 3, 6, 6, 3),
        folds=noise(0.02, 2, 3, 256, 1),
        roughness=np.abs(noise(0.02, 2, 3, 4, 4)) + 0.01,
        wrinkles=noise(1, 2, 1, 256),
        passing=np.eye(3)[:1],
        strength=2.9,
        paper=PaperTable(Quadratic(noise(1, 3), noise(0.01, 3), 30.0), noise(1, 81, 3)),
    )


def larr(soft):
    regression = RbfExpansion(noise(1, 6, 3), 0.3, noise(1.5, 6), 6.0)
    return Larr(regression, 0.5, AGES, noise(1, len(AGES), 4, 4), soft)


def scores(decoder):
    return Chain((Affine(noise(1.5, 3, len(AGES)), noise(1, len(AGES))), decoder))


def projection(descriptor, faces, outputs, deviation):
    """A random map of the descriptor, whose outputs are centred on `faces`."""
    features = descriptor.describe(faces)
    weights = noise(1, features.shape[1], *outputs)
    weights *= deviation / (features @ weights).std(axis=0)
    return Affine(weights, -(features @ weights).mean(axis=0))


def calibration(cues):
    errors = np.linspace(-8, 8, 33)
    by_age = 1 + noise(0.3, 2, 3)
    return Calibration(np.array([0.0, 30, 90]), by_age, noise(0.2, cues, 2), errors, 1 / (1 + np.exp(-errors)))


def record(name, estimator):
    found = answers(estimator, estimator.bundle.aging and Progressor(estimator))
    lines = (f'"{command}":{json.dumps(each, separators=(",", ":"))}' for command, each in found.items())
    (HERE / f"{name}.json").write_text("{" + ",\n".join(lines) + "}\n")


def main():
    finder, aging = detector(), aging_model()
    opened = [decode(photo) for photo in photos().values()]
    faces = [normalize(photo, face.landmarks) for photo in opened for face in finder.detect(photo)[:6]]
    learnt = NetworkDescriptor(regressor(112, 1, np.zeros(6)), noise(1, 6, 101), noise(1, 101), np.array([12, 4, 8, 6]))
    ordinal = Chain((Affine(noise(1, 3), 0.0), Thresholds(np.linspace(-2, 2, len(AGES) - 1), AGES)))
    bundles = {
        "network": ({"descriptor": learnt, "aging": aging}, (larr(soft=True), larr(soft=False))),
        "pixels": (
            {"descriptor": PixelDescriptor(), "gender_descriptor": learnt},
            (Quadratic(noise(6, 3), noise(2, 3), 40.0), ordinal),
        ),
        "bif": ({"descriptor": BifDescriptor()}, (scores(TopScore(AGES)), scores(MedianScore(AGES)))),
        "aam": (
            {"descriptor": AamDescriptor(aging.finder, aging.appearance)},
            (Corrected(Affine(noise(6, 3), 40.0), Affine(noise(0.2, 4), 1.0)),),
        ),
    }
    for name, (stages, ages) in bundles.items():
        descriptor = stages["descriptor"]
        gender = projection(stages.get("gender_descriptor", descriptor), faces, (), 3)
        heads = Heads(projection(descriptor, faces, (3,), 1), gender, ages)
        fitted = {"heads": heads, "calibration": calibration(5 if descriptor is learnt else 3)}
        Draft({"detector": finder} | stages | fitted).write(HERE / name)
        record(name, Estimator(HERE / name))
    record("default", Estimator())


if __name__ == "__main__":
    main()
