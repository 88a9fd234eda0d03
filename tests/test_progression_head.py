"""What progression does beyond the face's skin, and how it suits itself to a photo."""

import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFilter, ImageOps

from agelens import Progressor
from agelens.aging import points as scheme
from agelens.aging.matte import matte
from agelens.aging.output import encoded
from agelens.aging.parts import BEARD
from agelens.aging.render import rendered
from agelens.aging.skin import LUMA
from agelens.aging.trial import lead
from agelens.vision.decode import decode
from tests.support import admiral, astronaut

HER_HAIR, HER_CHEEK, HER_NECK = np.s_[35:60, 205:250], np.s_[118:134, 190:204], np.s_[180:196, 210:236]


@pytest.fixture(scope="module")
def progressor(estimator):
    return Progressor(estimator)


@pytest.fixture(scope="module")
def adults(progressor, research_rows):
    rows = research_rows("utkface", "val").query("25 <= age <= 45").head(60)
    photos = [decode(file) for file in rows["file"]]
    faces = [progressor.estimator.predict(photo.pixels()).faces for photo in photos]
    usable = [bool(each) and "profile" not in each[0].flags for each in faces]
    return [progressor.read(photo, 0) for photo, ok in zip(photos, usable, strict=True) if ok]


def aged(progressor, photo, target, from_age=30):
    return np.asarray(progressor.progress(photo, target, from_age=from_age), np.float32)


def detail(pixels, width):
    levels = np.asarray(pixels, np.float32) @ LUMA
    return levels - cv2.GaussianBlur(levels, (0, 0), width)


def painted(progressor, subject, change):
    return rendered(subject.photo, subject.points, progressor.model.sheet, change, subject.parts)


def test_hair_greys_with_age_and_keeps_its_strands(progressor):
    versions = [aged(progressor, astronaut(), target) for target in (30, 50, 65, 80)]
    colour = [np.ptp(each[HER_HAIR], axis=2).mean() for each in versions]
    assert colour[0] > colour[1] > colour[2] > colour[3]
    assert colour[3] < 0.4 * colour[0]
    assert np.corrcoef([detail(each, 3)[HER_HAIR].ravel() for each in versions])[0, 3] > 0.7
    assert np.ptp(versions[3][HER_CHEEK], axis=2).mean() > 0.8 * np.ptp(versions[0][HER_CHEEK], axis=2).mean()


def test_the_neck_ages_and_the_suit_and_wall_do_not(progressor):
    change = np.abs(aged(progressor, astronaut(), 80) - np.asarray(astronaut())).max(axis=2)
    assert change[HER_NECK].mean() > 1
    assert not change[250:].any()
    assert not change[:, :130].any()
    assert not change[:, 320:].any()


def test_a_fringe_is_not_taken_for_brows(progressor):
    pupils = progressor.read(decode(astronaut()), 0).points[scheme.PUPILS]
    assert np.abs(np.sort(pupils, axis=0) - [[203.5, 101], [247, 104]]).max() < 5


def test_a_hat_keeps_its_colour(progressor):
    subject = progressor.read(decode(admiral()), 0)
    change = progressor.change(subject, 30, 80)
    unwarped = painted(progressor, subject, replace(change, shape=0 * change.shape))
    assert np.abs(unwarped - np.asarray(admiral(), int))[20:110].mean() < 0.3


def test_a_neighbour_keeps_her_hair(progressor, estimator):
    head = astronaut().crop((160, 0, 290, 260))
    pair = np.hstack([head, head])
    left = np.argmin([face.box.x for face in estimator.predict(pair).faces])
    change = np.abs(np.asarray(progressor.progress(pair, 80, int(left), from_age=30), int) - pair)
    assert change[35:60, 45:90].mean() > 10
    assert change[:, 150:].max() <= 2


def test_a_child_loses_the_beard(progressor, adults):
    subject = max(adults, key=lambda each: each.parts.chances[..., BEARD].sum())
    beard = subject.parts.on(BEARD, np.zeros(2), np.ones(2), (subject.photo.width, subject.photo.height)) > 0.6
    beard[: int(subject.points[scheme.LIPS, 1].max()) + 4] = False
    change = progressor.change(subject, 35, 8)
    shaved, unshaved = (painted(progressor, subject, each) for each in (change, replace(change, shaving=0)))
    assert shaved[beard].mean() > unshaved[beard].mean()
    assert detail(shaved, 3)[beard].std() < 0.6 * detail(unshaved, 3)[beard].std()
    assert progressor.change(subject, 50, 30).shaving == 0


def test_frames_of_glasses_stay_straight(progressor):
    subject = progressor.read(decode(admiral()), 0)
    assert subject.parts.glasses > 0.9 > 0.1 > progressor.read(decode(astronaut()), 0).parts.glasses
    ruled, row = np.full((600, 512, 3), 200, np.uint8), int(subject.points[scheme.PUPILS, 1].mean()) - 8
    ruled[row - 1 : row + 2] = 0
    change = progressor.change(subject, 70, 8)
    change = replace(change, shading=0 * change.shading, smoothing=0 * change.smoothing)

    def bend(parts):
        pixels = painted(progressor, replace(subject, photo=decode(ruled), parts=parts), change)
        ink = (190.0 - pixels[row - 25 : row + 25, 200:330, 1]).clip(0)
        columns, heights = np.arange(130), np.arange(50) @ ink / ink.sum(axis=0)
        return np.ptp(heights - np.polyval(np.polyfit(columns, heights, 1), columns))

    assert bend(subject.parts) < 1 < bend(None) / 2


def test_lines_are_as_soft_as_the_photo(progressor):
    def fineness(photo):
        added = aged(progressor, photo, 75) - np.asarray(photo)
        return detail(added, 1)[140:300, 380:520].std() / detail(added, 6)[140:300, 380:520].std()

    sharp = ImageOps.scale(astronaut(), 2)
    assert fineness(sharp.filter(ImageFilter.GaussianBlur(3))) < 0.8 * fineness(sharp)


def test_smoothed_skin_keeps_the_grain(progressor):
    noise = np.random.default_rng(0).normal(0, 6, (512, 512, 1))
    grainy = (np.asarray(astronaut()) + noise).clip(0, 255).astype(np.uint8)
    subject = progressor.read(decode(grainy), 0)
    change = progressor.change(subject, 75, 20)
    change = replace(change, shape=0 * change.shape)
    kept, lost = (painted(progressor, each, change) for each in (subject, replace(subject, parts=None)))
    assert detail(kept, 1)[HER_CHEEK].std() > 1.5 * detail(lost, 1)[HER_CHEEK].std()


def test_small_faces_age_as_much_as_large_ones(progressor, estimator, adults):
    def gain(side):
        photos = [cv2.resize(each.photo.pixels(), (side, side), interpolation=cv2.INTER_AREA) for each in adults[:16]]
        pairs = [
            [estimator.predict(each).faces for each in (photo, progressor.progress(photo, 70))] for photo in photos
        ]
        return np.mean([after[0].age.years - before[0].age.years for before, after in pairs if after])

    assert gain(90) > 0.85 * gain(200) > 15


def test_the_trial_evens_out_how_old_faces_turn_out(progressor, estimator, adults):
    def spread(change):
        faces = [estimator.predict(painted(progressor, each, change(each))).faces for each in adults[:30]]
        return np.std([each[0].age.years for each in faces if each])

    tried = spread(lambda each: progressor.change(each, each.years, 58))
    assert tried < 0.85 * spread(lambda each: progressor.model.change(each.years, 58, each.male))
    for subject in adults[:5]:
        skin_steps = [step - lead(estimator, progressor.model, subject, step) for step in (-10, 0, 5, 30, 50)]
        assert skin_steps[:2] == [-10, 0]
        assert skin_steps == sorted(skin_steps)


@pytest.mark.parametrize("chance", [0, 1])
def test_a_head_of_no_parts_or_all_parts_is_painted(progressor, chance):
    subject = progressor.read(decode(astronaut()), 0)
    subject = replace(subject, parts=replace(subject.parts, chances=np.full_like(subject.parts.chances, chance)))
    for target in (5, 80):
        with np.errstate(divide="raise", invalid="raise"):
            assert painted(progressor, subject, progressor.change(subject, 50, target))[HER_CHEEK].mean() > 100


def test_a_face_cut_by_the_edge_keeps_the_photos_size(progressor):
    for photo in (astronaut().crop((185, 75, 270, 170)), astronaut().crop((200, 0, 512, 160)).rotate(90, expand=True)):
        assert aged(progressor, photo, 80).shape == aged(progressor, photo, 4).shape == np.shape(photo)


@pytest.mark.parametrize("seed", range(4))
def test_a_matte_moves_a_rough_edge_onto_the_real_one(seed):
    random = np.random.default_rng(seed)
    real = np.tile(np.arange(80) < 40, (60, 1)).astype(np.float32)
    colours = np.where(real[..., None], random.uniform(0, 60, 3), random.uniform(150, 255, 3)).astype(np.float32)
    rough = cv2.GaussianBlur(np.roll(real, random.integers(-2, 3), axis=1), (0, 0), 4)
    errors = [np.abs(each - real)[:, 20:60].mean() for each in (matte(colours, rough, 5)[0], rough)]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (900, 700)])
def test_a_png_is_lossless_and_keeps_the_profile(size):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8))
    picture.info["icc_profile"] = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = encoded(picture, "png")
    assert np.array_equal(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB), picture)
    assert Image.open(io.BytesIO(data)).info["icc_profile"] == picture.info["icc_profile"]
