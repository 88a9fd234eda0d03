"""Saves a progressed photo marked as synthesized, with none of the input's metadata but its colour profile."""

import io
import struct
from collections.abc import Iterator

import numpy as np
from isal import isal_zlib  # four times as quick as zlib at its quickest
from PIL import Image, PngImagePlugin

# IPTC's term for a photo that an algorithm has altered; photo tools and platforms read it.
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="agelens age progression (synthesized)" '
    'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/'
    'compositeWithTrainedAlgorithmicMedia"/></rdf:RDF></x:xmpmeta>'
)
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_UP_FILTER = 2  # PNG's: each byte less the one above it
_PIXELS_A_CHUNK = 2**18


def encoded(picture: Image.Image, format: str) -> bytes:
    """`picture` is RGB."""
    file, profile = io.BytesIO(), picture.info.get("icc_profile")
    if format == "jpeg":
        picture.save(file, "JPEG", quality=95, subsampling=0, xmp=XMP.encode(), icc_profile=profile)
    else:
        file.write(_PNG_SIGNATURE)
        for kind, data in _png_chunks(picture, profile):
            PngImagePlugin.putchunk(file, kind, data)
    return file.getvalue()


def _png_chunks(picture: Image.Image, profile: bytes | None) -> Iterator[tuple[bytes, bytes]]:
    """Pillow would try every filter on each row, which takes twice as long and makes a photo no smaller."""
    width, height = picture.size
    yield b"IHDR", struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    yield b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP.encode()  # it is found only near the start
    if profile:
        yield b"iCCP", b"ICC Profile\0\0" + isal_zlib.compress(profile)
    packer, step = isal_zlib.compressobj(1), max(1, _PIXELS_A_CHUNK // width)
    for top in range(0, height, step):
        # Above the first row, both the crop and the format have zeros.
        rows = np.asarray(picture.crop((0, top - 1, width, min(top + step, height)))).reshape(-1, 3 * width)
        yield b"IDAT", packer.compress(np.insert(np.diff(rows, axis=0), 0, _UP_FILTER, axis=1).tobytes())
    yield b"IDAT", packer.flush()
    yield b"IEND", b""
