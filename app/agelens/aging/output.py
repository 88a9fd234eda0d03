"""Saves a progressed photo marked as synthesized, with none of the input's metadata but its colour profile."""

import io

from PIL import Image, PngImagePlugin

# IPTC's term for a photo that an algorithm has altered; photo tools and platforms read it.
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="agelens age progression (synthesized)" '
    'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/'
    'compositeWithTrainedAlgorithmicMedia"/></rdf:RDF></x:xmpmeta>'
)
_PNG_HEADER_BYTES = 33
_RUN_LENGTH = 3  # zlib's strategy: on photos about as small as the default, and much quicker


def encoded(picture: Image.Image, format: str) -> bytes:
    file, profile = io.BytesIO(), picture.info.get("icc_profile")
    if format == "jpeg":
        picture.save(file, "JPEG", quality=95, subsampling=0, xmp=XMP.encode(), icc_profile=profile)
        return file.getvalue()
    picture.save(file, "PNG", compress_level=1, compress_type=_RUN_LENGTH, icc_profile=profile)
    # The mark must be near the start to be found, and Pillow would put it after the profile, which can be long.
    mark, png = io.BytesIO(), file.getbuffer()
    PngImagePlugin.putchunk(mark, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP.encode())
    return b"".join((png[:_PNG_HEADER_BYTES], mark.getvalue(), png[_PNG_HEADER_BYTES:]))
