"""A pydicom decoder for lossless and 12-bit JPEG.

Of pydicom's own, libjpeg is under the GPL, and GDCM ends the process on some damaged files.
"""

from typing import Any

from pydicom import uid
from pydicom.pixels.decoders.base import get_decoder

DECODER_DEPENDENCIES = dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit), ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode(frame: bytes, runner: Any) -> bytes:
    from imagecodecs import jpeg8_decode

    if b"\xff\xd9" not in frame:  # libjpeg would make up the rest
        raise ValueError("the frame has no end marker")
    # Equal colour spaces leave the samples as they are stored, for pydicom to convert.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    values = jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytes(values.data)


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin("segsweep", (__name__, "decode"))
