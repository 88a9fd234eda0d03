import io

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageOps

from agelens import Progressor
from agelens.aging.model import Relative
from agelens.aging.render import rendered
from agelens.errors import FaceTooSmallError, NoFaceError, OptionError, ProfileError
from agelens.vision.decode import decode
from agelens.vision.geometry import mirrored
from tests.support import admiral, astronaut, both, run, saved


@pytest.fixture(scope="module")
def progressor(estimator):
    return Progressor(estimator)


def difference(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second)).max(axis=2)


@pytest.mark.parametrize("person", [astronaut, admiral])
def test_the_estimate_rises_with_the_target(progressor, estimator, person):
    ages = [estimator.predict(progressor.progress(person(), target)).faces[0].age.years for target in (5, 30, 55, 80)]
    assert ages == sorted(ages)
    assert ages[-1] - ages[0] > 10


def test_its_own_age_changes_nothing(progressor, estimator):
    years = estimator.predict(astronaut()).faces[0].age.years
    assert difference(progressor.progress(astronaut(), years), astronaut()).max() <= 1


@pytest.mark.parametrize("target", [2, 60])
@pytest.mark.parametrize("index", [0, 1])
def test_only_the_chosen_face_changes_and_keeps_its_tone(progressor, estimator, index, target):
    box, picture = estimator.predict(both()).faces[index].box, progressor.progress(both(), target, face=index)
    rows, columns = np.nonzero(difference(picture, both()))
    assert np.abs(columns - box.x - box.width / 2).max() < box.width
    assert np.abs(rows - box.y - box.height / 2).max() < 1.25 * box.height  # with the hair and neck
    middle = (box.x + box.width * 0.2, box.y + box.height * 0.3, box.x + box.width * 0.8, box.y + box.height * 0.8)
    np.testing.assert_allclose(
        *(np.asarray(each.crop(middle)).mean(axis=(0, 1)) for each in (picture, both())), rtol=0.08
    )


def test_a_large_photo_keeps_its_resolution_and_matches_a_small_one(progressor):
    subject = progressor.read(decode(astronaut()), 0)
    sheet, change = progressor.model.sheet, progressor.model.change(subject.years, 75, subject.male)
    small, large = (
        Image.fromarray(rendered(decode(ImageOps.scale(astronaut(), scale)), subject.points * scale, sheet, change))
        for scale in (2, 8)
    )
    assert large.size == (4096, 4096)
    assert difference(large.reduce(4), small)[100:350, 330:580].mean() < 3


def test_a_grey_photo_stays_grey(progressor):
    aged = np.asarray(progressor.progress(astronaut().convert("L"), 80))
    assert np.ptp(aged, axis=2).max() <= 1


def test_more_relatives_lean_more_but_never_past_a_bound(progressor, estimator):
    model, elder = progressor.model, progressor.relative(admiral(), 1, years=75)
    shapes = [model.change(40, 75, 0, [elder] * count).shape for count in (0, 1, 4, 16, 64)]
    leans = [np.linalg.norm(shape - shapes[0]) for shape in shapes[1:]]
    assert 0 < leans[0] < leans[1] < leans[2] < leans[3] < 1.2 * leans[2]
    assert not model.change(40, 40, 0, [Relative(elder.parameters, 40, 0)]).shape.any()


def test_refusals_say_which(progressor):
    with pytest.raises(NoFaceError):
        progressor.progress(Image.new("RGB", (200, 200)), 50)
    with pytest.raises(FaceTooSmallError):
        progressor.progress(ImageOps.scale(admiral(), 0.2), 50)
    with pytest.raises(OptionError, match="under 1"):
        progressor.progress(admiral(), 50, face=1)
    with pytest.raises(OptionError, match="target_age"):
        progressor.progress(admiral(), 81)
    with pytest.raises(ProfileError):
        progressor.progress(ImageOps.scale(Image.fromarray(skimage.data.camera()), 2), 50)


@pytest.mark.parametrize("name", ["aged.png", "aged.jpg"])
def test_the_command_marks_its_output_and_drops_metadata(tmp_path, progressor, name):
    tags = Image.Exif()
    tags[0x013B], tags[0x0112] = "SECRET artist", 3
    (tmp_path / "me.jpg").write_bytes(saved(astronaut().rotate(180), exif=tags, comment="SECRET"))
    (tmp_path / "family").mkdir()
    admiral().save(tmp_path / "family" / "gran_age60.jpg")
    run("agelens", "progress", "me.jpg", "--age", 70, "--out", name, "--family", "family", cwd=tmp_path)

    data = (tmp_path / name).read_bytes()
    picture = Image.open(io.BytesIO(data))
    assert b"SECRET" not in data
    assert b"compositeWithTrainedAlgorithmicMedia" in picture.info["xmp"]
    labelled, estimated = (
        progressor.progress(tmp_path / "me.jpg", 70, family=family)
        for family in (tmp_path / "family", [(tmp_path / "family" / "gran_age60.jpg").read_bytes()])
    )
    assert difference(picture, labelled).mean() < (1e-9 if name.endswith("png") else 3)
    assert difference(labelled, estimated).any()


def test_points_keep_their_names_through_a_mirrored_frame(progressor, estimator):
    photo = decode(astronaut())
    finder = progressor.model.finder
    face = finder.view.cut(photo, estimator.bundle.detector.detect(photo).faces[0].landmarks)
    plain, flipped = finder.find([face, finder.view.cut_at(photo, mirrored(face.frame))])
    assert np.abs(plain - flipped).mean() < 6  # pixels; the face is 90 wide


def test_from_age_replaces_the_estimate(progressor):
    assert difference(progressor.progress(astronaut(), 70, from_age=70), astronaut()).max() <= 1
    far, near = (difference(progressor.progress(astronaut(), 70, from_age=age), astronaut()).sum() for age in (20, 60))
    assert far > 2 * near > 0


def test_strength_scales_the_whole_change(progressor):
    aged = [progressor.progress(astronaut(), 75, family=[admiral()], strength=each) for each in (0, 0.5, 1, 2)]
    changes = [difference(each, astronaut()) for each in aged]
    assert changes[0].max() <= 1
    assert changes[1].sum() < changes[2].sum() < changes[3].sum()
    with pytest.raises(OptionError, match="strength"):
        progressor.progress(astronaut(), 75, strength=2.1)


def test_the_service_takes_from_age_and_strength(server, progressor, photo):
    options = {"from_age": 70, "strength": 0.5}
    answer = server.client.post("/v1/progress", data={"target_age": 30} | options, files={"file": photo})
    assert difference(Image.open(io.BytesIO(answer.content)), progressor.progress(photo, 30, **options)).max() <= 1


def test_repeated_ages_make_a_strip(tmp_path, progressor, estimator):
    both().save(tmp_path / "us.png")
    ages = ("--age", 75, "--age", 40, "--age", 8)
    run("agelens", "progress", "us.png", *ages, "--face", 1, "--from-age", 40, "--out", "strip.png", cwd=tmp_path)
    picture = Image.open(tmp_path / "strip.png")
    assert b"compositeWithTrainedAlgorithmicMedia" in picture.info["xmp"]
    original, older, same, younger = np.hsplit(np.asarray(picture)[:400], 4)
    assert difference(original, same).max() <= 1
    years = [estimator.predict(each).faces[0].age.years for each in (younger, original, older)]
    assert years[0] < years[1] < years[2]
    for refused in ([], [50] * 21, [50, 81]):
        with pytest.raises(OptionError):
            progressor.strip(both(), refused)
