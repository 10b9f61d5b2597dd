"""PNG, JPEG and TIFF files."""

import logging
from typing import IO, Any

import numpy as np

from segsweep.core.arrays import Array
from segsweep.core.errors import InputError
from segsweep.core.images.scan import TOO_LARGE, Scan, Unreadable, check_size, grey, through_palette

_PNG_DEPTH = 24  # the byte that holds its bits a sample

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it prints the tags of damaged files


def _flat(samples: Array) -> Array:
    """One grey level from grey or RGB, with or without alpha. What is wholly transparent is 0."""
    if samples.ndim == 2:
        return samples
    values = grey(samples) if samples.shape[2] > 2 else samples[..., 0]
    if samples.shape[2] not in (2, 4) or not (alpha := samples[..., -1]).any():
        return values
    shown: Array = values * (alpha > 0)
    return shown if shown.any() or alpha.all() else alpha  # black drawn on a clear sheet


def read_picture(file: IO[bytes]) -> Scan:
    from PIL import Image, ImageOps

    head = file.read(_PNG_DEPTH + 1)
    try:
        picture = Image.open(file, formats=["PNG", "JPEG"])
    except Image.DecompressionBombError:
        raise InputError(f"it is {TOO_LARGE}") from None
    check_size(1, picture.height, picture.width)
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.format == "PNG" and head[_PNG_DEPTH] == 16 and picture.mode != "I;16":
        from imagecodecs import png_decode  # Pillow keeps only the upper 8 bits of colour

        file.seek(0)
        return Scan(_flat(png_decode(file.read()))[None])
    plain = picture.mode in ("L", "I;16", "LA", "RGB", "RGBA")
    colours = "RGBA" if picture.has_transparency_data else "RGB"
    return Scan(_flat(np.asarray(picture if plain else picture.convert(colours)))[None], lossy=picture.format != "PNG")


def read_tiff(file: IO[bytes]) -> Scan:
    import tifffile

    with tifffile.TiffFile(file, name="scan") as tiff:
        pages: list[Any] = list(tiff.pages)
        pages = [page for page in pages if not page.is_reduced]  # those are thumbnails
        file.seek(tiff.pages.next_page_offset or 0)
        if any(file.read(tiff.tiff.offsetsize)):  # tifffile only logs a page that it cannot reach
            raise Unreadable("it is cut short or damaged")
        if len({page.shape for page in pages}) > 1:
            raise Unreadable("its pages differ in size", "Save each as a file")
        check_size(len(pages) * pages[0].imagedepth, pages[0].imagelength, pages[0].imagewidth)
        inverted = pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE and pages[0].bitspersample > 1
        planes = [_upright(plane, page.tags.valueof("Orientation", 1)) for page in pages for plane in _planes(page)]
        return Scan(np.stack(planes), inverted=inverted, lossy="JPEG" in pages[0].compression.name)


def _upright(plane: Array, orientation: int) -> Array:
    """TIFF's codes 1 to 4 put the first pixel in each corner in turn, and 5 to 8 do so with rows for columns."""
    corner = max(orientation - 1, 0) % 4
    return (plane.T if orientation > 4 else plane)[:: -1 if corner > 1 else 1, :: -1 if corner in (1, 2) else 1]


def _planes(page: Any) -> list[Array]:
    samples = page.asarray(squeeze=False, maxworkers=1)  # (separate samples, depth, rows, columns, samples)
    samples = np.moveaxis(samples, 0, -1).reshape(*samples.shape[1:4], -1)
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    elif page.photometric.name == "PALETTE":
        return list(through_palette(samples, page.colormap.T[samples[..., 0]]))
    elif page.photometric.name == "SEPARATED":  # CMYK
        white = np.iinfo(samples.dtype).max
        samples = np.rint((white - samples[..., :3]) * (1 - samples[..., 3:4] / white)).astype(samples.dtype)
    elif page.photometric.name.startswith("MINIS") and not any(page.extrasamples):  # channels, and none is alpha
        return [channel for plane in samples for channel in np.moveaxis(plane, -1, 0)]
    return [_flat(plane) for plane in samples]
