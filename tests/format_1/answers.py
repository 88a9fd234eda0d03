"""The questions put to each format-1 bundle. Both release 0.1.0 and today's code run this, so it imports neither."""

import io
from functools import cache

import numpy as np
import skimage.data
from matplotlib import cbook
from PIL import Image, ImageFilter, ImageOps


@cache
def photos():
    astronaut = Image.fromarray(skimage.data.astronaut())
    admiral = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).convert("RGB")
    canvas, large = Image.new("RGB", (4000, 1200), "grey"), io.BytesIO()  # decoded small, then again more finely
    canvas.paste(ImageOps.scale(admiral, 2))
    canvas.paste(astronaut, (3000, 300))
    canvas.save(large, "JPEG", quality=90)
    return {
        "astronaut": astronaut.crop((180, 0, 512, 512)),  # her crops reach past the edge
        "admiral": admiral,
        "large": large.getvalue(),
        "sideways": admiral.rotate(90, expand=True),
        "cut and blurred": admiral.crop((215, 0, 512, 600)).filter(ImageFilter.GaussianBlur(4)),
        "small": ImageOps.scale(admiral, 0.24),
        "nearly too small": ImageOps.scale(admiral, 0.125).crop((-60, -60, 140, 140)),
        "profile": Image.fromarray(skimage.data.camera()),
    }


def answers(estimator, progressor):
    """What `predict` says of each photo and, given a `progressor`, how `progress` changes one."""
    predictions = {
        name: estimator.predict(photo, max_faces=6, at_least=[18, 40]).model_dump(include={"model", "image", "faces"})
        for name, photo in photos().items()
    }
    if not progressor:
        return {"predict": predictions}
    photo, family = photos()["astronaut"], [photos()["admiral"]]
    aged = {
        "older": progressor.progress(photo, 75),
        "younger": progressor.progress(photo, 5),
        "with family": progressor.progress(photo, 75, family=family),
    }
    box = predictions["astronaut"]["faces"][0]["box"]
    return {"predict": predictions, "progress": {name: _change(photo, each, box) for name, each in aged.items()}}


def _change(before, after, box):
    """The mean change of each colour, on a grid of 6 x 6 over the face."""
    change = np.asarray(after, float) - np.asarray(before)
    face = change[box["y"] :, box["x"] :][: box["height"] // 6 * 6, : box["width"] // 6 * 6]
    return face.reshape(6, len(face) // 6, 6, -1, 3).mean(axis=(1, 3)).round(2).ravel().tolist()
