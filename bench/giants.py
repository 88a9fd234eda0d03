"""Very large photos with one face in them. Encoding takes longer than any benchmark, so they are kept."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from agelens.api.settings import Settings
from agelens.vision.decode import Header, decode

_KEPT = Path(tempfile.gettempdir()) / "agelens-giants"
_SIDEWAYS = Image.Exif()
_SIDEWAYS[ExifTags.Base.Orientation] = 6
_HEIC = {"format": "HEIF", "quality": 50, "enc_params": {"preset": "ultrafast"}}
# A mode, and how to save it.
KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "Progressive JPEG": ("RGB", {"format": "JPEG", "progressive": True, "subsampling": 0, "exif": _SIDEWAYS}),
    "PNG with alpha": ("RGBA", {"format": "PNG", "compress_level": 1, "exif": _SIDEWAYS}),
    "WebP with alpha": ("RGBA", {"format": "WEBP", "method": 0}),
    "HEIC": ("RGB", _HEIC),
    "AVIF with alpha": ("RGBA", {"format": "AVIF", "speed": 10}),
    "TIFF": ("RGB", {"format": "TIFF", "compression": "tiff_lzw"}),
    "BMP": ("1", {"format": "BMP"}),
    "GIF": ("L", {"format": "GIF"}),
}


@dataclass(frozen=True)
class Giants:
    portrait: Image.Image

    def file(self, kind: str, megapixels: int, grain: bool = False) -> bytes:
        path = _KEPT / f"{kind} {megapixels}{' grainy' * grain}"
        if not path.exists():
            _KEPT.mkdir(exist_ok=True)
            path.write_bytes(self._encoded(kind, megapixels, grain))
        return path.read_bytes()

    def padded(self, kind: str, megapixels: int) -> bytes:
        """To the limit on bytes, with a box that the formats made of boxes skip and the others never reach."""
        file = self.file(kind, megapixels)
        spare = Settings().max_image_bytes - len(file)
        return file + (spare.to_bytes(4) + b"free").ljust(spare, b"\0")

    def largest(self, kind: str, memory: Callable[[Header], int]) -> int:
        """The most megapixels that the service takes, given what `memory` says of a header."""
        headers, settings = list[Header](), Settings()
        for megapixels in (8, 16):
            decode(self.padded(kind, megapixels), admit=headers.append)
        first, second = (header.decode_bytes for header in headers)  # a straight line gives the rest

        def fits(megapixels: int) -> bool:
            decode_bytes = first + (second - first) * (megapixels - 8) // 8
            return memory(Header(megapixels * 10**6, kind, decode_bytes)) <= 0.995 * settings.max_photo_memory

        return max(filter(fits, range(settings.max_pixels // 10**6 + 1)))

    def _encoded(self, kind: str, megapixels: int, grain: bool) -> bytes:
        (mode, options), side = KINDS[kind], int((megapixels * 1e6) ** 0.5) // 8 * 8
        image = Image.new("RGB", (side, side), "white")
        image.paste(self.portrait.resize((side // 8, side // 6)))
        if grain:
            noise = np.random.default_rng(0).integers(0, 12, (side, side, 1), np.uint8)
            image = Image.fromarray(np.maximum(np.asarray(image), noise) - noise)
        image = image.convert(mode)
        if mode == "RGBA":
            image.paste((0, 0, 0, 128), (side // 2, side // 2, side, side))
        pillow_heif.register_heif_opener()
        file = io.BytesIO()
        image.save(file, **options)
        return file.getvalue()
