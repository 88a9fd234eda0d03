"""Hard negatives: places that the proposer takes for a face but are none. The verifier learns from them."""

import math
from collections.abc import Sequence
from itertools import groupby

import cv2
import numpy as np

from agelens.arrays import Floats
from agelens.vision.geometry import boxes_around, overlaps, square_frame, to_photo
from agelens.vision.photo import Photo
from agelens.vision.two_stage import TwoStageDetector
from agelens_train.augment import relit
from agelens_train.networks.proposer import Shot

HardNegative = tuple[Photo, Floats]
_TEXTURE_SIDE = 320
_SCENES_A_TEXTURE = 10
_HARDEST_SHARE, _HARDEST_REPEATS = 0.1, 5


def hard_negatives(detector: TwoStageDetector, shots: Sequence[Shot]) -> list[HardNegative]:
    """From upright and turned photos, and from made-up textures."""
    found = []
    for index, (photo, labels) in enumerate(shots):
        for min_face, turns in ((24 if index % 2 else 40, 0), (60, 1 + index % 3)):
            frames, _ = detector.candidates(photo, detector.shrink(photo, min_face), turns)
            sizes = np.abs(frames[:, :, :2]).sum(axis=2) / detector.view.context
            boxes = boxes_around(to_photo(frames, np.array([[0.5, 0.5]]))[:, 0], sizes)
            found += [(photo, frame) for frame in frames[overlaps(boxes, labels.boxes).max(axis=1, initial=0) < 0.15]]
    for seed in range(len(shots) // _SCENES_A_TEXTURE):
        photo = texture(np.random.default_rng(seed))
        found += [(photo, frame) for frame in detector.candidates(photo, detector.shrink(photo, 24))[0][:12]]
        # Nearly flat patches too, one of them dark: the proposer marks few, so the verifier would never meet one.
        x, y = np.random.default_rng(seed).uniform(0, _TEXTURE_SIDE, 2)
        dark = Photo.of(photo.pixels()[:32, :32] // (2 + seed % 30))
        found += [(photo, square_frame((x, y), 8)), (dark, square_frame((16, 16), 4 + seed % 41))]
    return found


def hardest_repeated(detector: TwoStageDetector, negatives: Sequence[HardNegative]) -> list[HardNegative]:
    """All of them, with those that fool the verifier most several times over."""
    by_photo = groupby(negatives, lambda negative: negative[0])
    logits = np.concatenate([detector.check(photo, np.array([x for _, x in each]))[0] for photo, each in by_photo])
    hardest = np.argsort(-logits)[: int(_HARDEST_SHARE * len(negatives))]
    return [*negatives, *(_HARDEST_REPEATS * [negatives[index] for index in hardest])]


def with_dark_patches(negatives: Sequence[HardNegative]) -> list[HardNegative]:
    """About one in twenty-five."""
    dark = dark_patches(min(400, 1 + len(negatives) // 100))
    return [*negatives, *dark * max(1, len(negatives) // (25 * len(dark)))]


def dark_patches(count: int) -> list[HardNegative]:
    """Flat, grainy or dimly textured. Some of the verifier's channels answer to nothing else."""
    found = []
    for random in map(np.random.default_rng, range(count)):
        levels = random.uniform(0, 45) * random.random() + random.normal(0, 3, 3) * random.random()
        if random.random() < 0.4:
            pattern = cv2.resize(texture(random).pixels(), (96, 96)).astype(np.float32)
            levels = levels + np.maximum(pattern - np.median(pattern), 0) * random.uniform(0, 3)
        grainy = random.normal(levels, 3 * random.random() ** 2, (96, 96, 3))
        photo = Photo.of(grainy.clip(0, 255).astype(np.uint8))
        found += [(photo, square_frame(random.uniform(30, 66, 2), side)) for side in (8, 20, 40, 60)]
    return found


def texture(random: np.random.Generator) -> Photo:
    """Soft blotches, spots or relief. Scenes of people hold few of these, and blurred faces are much like them."""

    def blotches(cells: int) -> Floats:
        noise = random.standard_normal((cells, cells, 3))
        noise = noise[..., :1] + noise * random.uniform(0, 0.3)
        return cv2.resize(noise.astype(np.float32), (_TEXTURE_SIDE,) * 2, interpolation=cv2.INTER_CUBIC)

    slope, cells = random.uniform(0.3, 2.2), random.integers(6, 36)
    field = np.sum([blotches(cells * 2**octave) * 2 ** (-slope * octave) for octave in range(4)], axis=0)
    if random.random() < 0.5:
        field = np.maximum(field / field.std() - random.uniform(0.5, 2), 0) + 0.03 * field
    if random.random() < 0.4:
        field = field - np.roll(field, random.integers(1, 5), axis=random.integers(2))
    contrast = random.choice((-1, 1)) * math.exp(random.uniform(1.5, 4)) / field.std()
    levels = random.uniform(10, 200) + random.normal(0, 10, 3) + contrast * field
    return Photo.of(relit(levels.clip(0, 255).astype(np.uint8), random))
