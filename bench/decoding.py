"""Each decoder's peak memory beside the estimate in its header: `python -m bench.decoding [MEGAPIXELS]`. Linux only."""

import io
import math
import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
import skimage.data
from PIL import Image

from agelens.process import claim_process
from agelens.vision.decode import Header, decode

_QUICK_HEVC = {"quality": 30, "enc_params": {"preset": "ultrafast"}}


def _saved(mode: str, format: str, **options: Any) -> Callable[[Image.Image], bytes]:
    def save(image: Image.Image) -> bytes:
        file = io.BytesIO()
        (image if mode == "RGBA" else image.convert("RGB").convert(mode)).save(file, format, **options)
        return file.getvalue()

    return save


def _deep(channels: int, ending: str, dtype: type = np.uint16, *options: int) -> Callable[[Image.Image], bytes]:
    return lambda image: cv2.imencode(ending, np.asarray(image)[..., :channels].astype(dtype) * 4, options)[1].tobytes()


def _heic(mode: str, **options: Any) -> Callable[[Image.Image], bytes]:
    def save(image: Image.Image) -> bytes:
        file, levels = io.BytesIO(), np.asarray(image.convert(mode.partition(";")[0]))
        data = (levels.astype(np.uint16) * 257 if ";" in mode else levels).tobytes()
        pillow_heif.from_bytes(mode, image.size, data).save(file, **_QUICK_HEVC, **options)
        return file.getvalue()

    return save


_DEEP_AVIF = (np.uint16, cv2.IMWRITE_AVIF_DEPTH, 10, cv2.IMWRITE_AVIF_SPEED, 10)
_SIDEWAYS = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"
FORMS = {
    "JPEG": _saved("RGB", "JPEG"),
    "JPEG, sideways": _saved("RGB", "JPEG", exif=_SIDEWAYS),
    "JPEG, progressive 4:4:4": _saved("RGB", "JPEG", progressive=True, subsampling=0),
    "JPEG, progressive CMYK": _saved("CMYK", "JPEG", progressive=True),
    "JPEG, no end marker": lambda image: _saved("RGB", "JPEG")(image)[:-2],
    "PNG": _saved("RGB", "PNG", compress_level=1),
    "PNG, alpha": _saved("RGBA", "PNG", compress_level=1),
    "PNG, 16-bit grey": _deep(1, ".png"),
    "PNG, 16-bit": _deep(3, ".png"),
    "WebP": _saved("RGB", "WEBP", method=0),
    "WebP, lossless": _saved("RGB", "WEBP", method=0, lossless=True, quality=0),
    "WebP, alpha": _saved("RGBA", "WEBP", method=0),
    "WebP, animated": lambda image: _saved("RGBA", "WEBP", method=0, save_all=True, append_images=[image.rotate(180)])(
        image
    ),
    "AVIF": _saved("RGB", "AVIF", speed=10),
    "AVIF, alpha 4:4:4": _saved("RGBA", "AVIF", speed=10, subsampling="4:4:4"),
    "AVIF, 10-bit alpha": _deep(4, ".avif", *_DEEP_AVIF),
    "HEIC": _heic("RGB"),
    "HEIC, tiled": _heic("RGB", tile_size=512),
    "HEIC, alpha": _heic("RGBA"),
    "HEIC, 10-bit": _heic("RGB;16"),
    "HEIC, 10-bit alpha 4:4:4": _heic("RGBA;16", chroma=444),
    "TIFF": _saved("RGB", "TIFF", compression="tiff_lzw"),
    "TIFF, alpha in one strip": _saved("RGBA", "TIFF", compression="tiff_lzw", strip_size=2**30),
    "TIFF, float grey": _saved("F", "TIFF", compression="packbits"),
    "TIFF, 16-bit": _deep(3, ".tif"),
    "BMP": _saved("RGB", "BMP"),
    "GIF": _saved("L", "GIF"),
}


def _memory(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _peak(data: bytes) -> tuple[int, Header]:
    claim_process()
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, headers = _memory("VmRSS"), list[Header]()
    decode(data, len(data), admit=headers.append).pixels()
    return _memory("VmHWM") - before, headers[0]


def main(megapixels: float = 24, only: str = "") -> None:
    side = round(math.sqrt(megapixels * 1e6))
    portrait = skimage.data.astronaut()  # type: ignore[no-untyped-call]
    image = Image.fromarray(portrait).resize((side, side), Image.Resampling.NEAREST)
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    print("| File | Peak, bytes per pixel | Estimate |\n|---|---|---|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name, save in FORMS.items():
            if re.search(only, name):
                peak, header = fresh.submit(_peak, save(image)).result()
                print(
                    f"| {name} | {peak / header.pixels:.1f} | {header.decode_bytes / header.pixels:.1f} |", flush=True
                )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:2]), *sys.argv[2:3])  # type: ignore[arg-type]
