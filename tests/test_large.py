"""`agelens pull large`, and the bundle that it writes."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from agelens import Estimator, Progressor
from agelens.bundle.folder import Folder
from agelens.bundle.names import LARGE_PARTS
from agelens.pull.large import Source
from tests.support import admiral, astronaut, both, run, saved, serving


def at_home(folder):
    """An environment whose cache folder is empty, on Linux and macOS."""
    return os.environ | {"XDG_CACHE_HOME": str(folder), "HOME": str(folder)}


@pytest.mark.parametrize(
    "command", [("serve",), ("predict", "."), ("progress", __file__, "--age", 9, "--out", "a.png")]
)
@pytest.mark.parametrize("model", ["large", LARGE_PARTS])
def test_without_the_pull_a_command_stops_and_names_it(tmp_path, command, model):
    done = run("agelens", *command, "--model", model, env=at_home(tmp_path), cwd=tmp_path, status=2)
    assert "`agelens pull large`" in done.stderr


def test_other_weights_are_refused_and_nothing_is_written(tmp_path):
    arguments = ("pull", "large", "--from", tmp_path, "--out", tmp_path / "out")
    assert "does not exist" in run("agelens", *arguments, status=2).stderr
    (tmp_path / Source.of_large().file).write_bytes(b"other weights")
    assert "SHA-256" in run("agelens", *arguments, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_hub_that_cannot_be_reached_gets_one_line(tmp_path):
    offline = at_home(tmp_path) | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    assert "--from" in run("agelens", "pull", "large", env=offline, status=2).stderr


def test_its_heads_were_fitted_with_today_s_detector():
    ours, default = Folder(LARGE_PARTS).manifest, Folder().manifest
    assert ours.stages["detector"] == default.stages["detector"]
    assert all(ours.files[name] == digest for name, digest in default.files.items() if name.startswith("detector."))


def test_the_pulled_bundle_is_whole_and_small_and_answers_through_olpp_and_larr(large):
    manifest = Folder(large).manifest
    assert sum(file.stat().st_size for file in large.iterdir()) <= 100e6
    assert {model["kind"] for model in manifest.stages["heads"]["ages"]} == {"larr"}
    assert manifest.settings["heads"]["components"] > 0
    assert "fgnet" not in manifest.training_data["heads"]
    assert "deployed use" in (large / "MODEL_CARD.md").read_text()


def test_a_pull_from_a_folder_is_found_by_name_and_imports_no_torch(large, tmp_path, photo):
    home, weights = at_home(tmp_path) | {"HF_HUB_OFFLINE": "1"}, Source.of_large().weights(None).parent
    imports = run("agelens", "pull", "large", "--from", weights, env=home | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert {"onnx", "torch"} & {line.split()[-1] for line in imports.splitlines()} == {"onnx"}
    (tmp_path / "a.jpg").write_bytes(photo)
    row = json.loads(
        run("agelens", "predict", "a.jpg", "--model", "large", "--format", "jsonl", env=home, cwd=tmp_path).stdout
    )
    assert row["result"] == Estimator(large).predict(photo).model_dump()


def test_our_clip_matches_the_reference_implementation(large):
    transformers, torch = (pytest.importorskip(name, reason="needs the ci extra") for name in ("transformers", "torch"))
    from safetensors.torch import load_file

    source, descriptor = Source.of_large(), Folder(large).stage("descriptor")
    published = {name.removeprefix("visual."): value for name, value in load_file(source.weights(None)).items()}
    first, grid = published["positional_embedding"].split([1, 196])
    grid = torch.nn.functional.interpolate(
        grid.T.reshape(1, -1, 14, 14), source.side // 16, mode="bicubic", antialias=True
    )
    reference = transformers.CLIPVisionModel(
        transformers.CLIPVisionConfig(patch_size=16, image_size=source.side)
    ).eval()
    reference = getattr(reference, "vision_model", reference)
    embeddings = {
        "class_embedding": published["class_embedding"],
        "patch_embedding.weight": published["conv1.weight"],
        "position_embedding.weight": torch.cat([first, grid.flatten(2)[0].T]),
    }
    reference.embeddings.load_state_dict(embeddings)
    reference.pre_layrnorm.load_state_dict({kind: published[f"ln_pre.{kind}"] for kind in ("weight", "bias")})
    names = {"ln_1": "layer_norm1", "ln_2": "layer_norm2", "mlp.c_fc": "mlp.fc1", "mlp.c_proj": "mlp.fc2"}
    for index, layer in enumerate(reference.encoder.layers):
        state, block = {}, f"transformer.resblocks.{index}"
        for kind in ("weight", "bias"):
            state |= {f"{new}.{kind}": published[f"{block}.{old}.{kind}"] for old, new in names.items()}
            parts = (*published[f"{block}.attn.in_proj_{kind}"].chunk(3), published[f"{block}.attn.out_proj.{kind}"])
            state |= {
                f"self_attn.{name}_proj.{kind}": part for name, part in zip(("q", "k", "v", "out"), parts, strict=True)
            }
        layer.load_state_dict(state)

    pictures = [admiral().crop((130, 70, 400, 340)), astronaut().crop((160, 50, 290, 180)), astronaut(), both()]
    crops = np.array([each.resize((source.side,) * 2) for each in pictures])
    constants = transformers.utils.constants
    levels = (crops / 255 - constants.OPENAI_CLIP_MEAN) / constants.OPENAI_CLIP_STD
    with torch.no_grad():
        tokens = reference(torch.tensor(levels).float().permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
    expected = np.stack([tokens[12][:, 0], tokens[11][:, 1:].mean(dim=1), tokens[6][:, 1:].mean(dim=1)], axis=1)
    ours = np.vstack([descriptor.network(crop[None]) for crop in crops]).reshape(expected.shape)
    # Against how much pictures differ: the features' common part would make any error look small.
    assert ((ours - expected).std(axis=(0, 2)) < 0.15 * (expected - expected.mean(axis=0)).std(axis=(0, 2))).all()


def test_a_face_s_answer_is_its_own(large):
    estimator, alone = Estimator(large), Image.new("RGB", both().size, "white")
    alone.paste(astronaut())
    (face,) = estimator.predict(alone).faces
    older, beside = estimator.predict(both()).faces
    assert (beside.age, beside.gender) == (face.age, face.gender)
    assert older.age.low <= 78 <= older.age.high
    assert 30 < face.age.years < 52


@pytest.mark.parametrize("exposure", [0.06, 0.2])
def test_a_dark_face_reads_as_it_does_in_good_light(large, exposure):
    estimator = Estimator(large)
    for photo in (astronaut(), admiral()):
        dark = photo.point(lambda level: round(level * exposure))
        lit, dim = (estimator.predict(each).faces[0].age.years for each in (photo, dark))
        assert dim == pytest.approx(lit, rel=0.2)


def test_it_serves_and_progresses(large, tmp_path):
    estimator, photo = Estimator(large), saved(astronaut())
    with serving(tmp_path, model=large) as server:
        answer = server.client.post("/v1/predict?false_pass=0.05", content=photo).json()
    assert answer == estimator.predict(photo, false_pass=0.05).model_dump()
    assert answer["faces"][0]["age"]["at_least"][0]["passed"]
    aged = estimator.predict(Progressor(estimator).progress(photo, 80)).faces[0].age.years
    assert aged > answer["faces"][0]["age"]["years"] + 5


def test_it_is_refitted_as_a_base(large, tmp_path, research_rows):
    research_rows("utkface", "val").iloc[::25].assign(split="").to_csv(tmp_path / "faces.csv", index=False)
    run("agelens_train", "fit", "faces.csv", "--base", large, "--out", "mine", cwd=tmp_path)
    assert Estimator(tmp_path / "mine").predict(admiral()).faces[0].age.years > 55
