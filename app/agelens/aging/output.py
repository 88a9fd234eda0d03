"""Saves a progressed photo with none of the input's metadata, marked as synthesized."""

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
_RUN_LENGTH = 3  # zlib's strategy: on photos about as small as the default, and much quicker


def encoded(picture: Image.Image, format: str) -> bytes:
    file = io.BytesIO()
    if format == "jpeg":
        picture.save(file, "JPEG", quality=95, subsampling=0, xmp=XMP.encode())
    else:
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", XMP)
        picture.save(file, "PNG", pnginfo=text, compress_level=1, compress_type=_RUN_LENGTH)
    return file.getvalue()
