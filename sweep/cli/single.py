"""The commands that need no sweep and start no Ray."""

import inspect
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from segsweep.core.errors import InputError

Plugins = Annotated[list[Path] | None, Option("--plugin", help="A .py file of your own. May be repeated.")]


def _load(plugins: list[Path] | None) -> None:
    from segsweep.core.registry import load_plugin

    for plugin in plugins or ():
        load_plugin(plugin)


def methods(plugins: Plugins = None) -> None:
    """List the methods, objectives and noises, with their settings and defaults."""
    from segsweep.core.glossary import glossary

    _load(plugins)
    for heading, entries in glossary().items():
        print(f"{heading}\n")
        for name, (documented, settings) in entries.items():
            summary = " ".join(inspect.cleandoc(documented).split("\n\n")[0].split())
            print(textwrap.fill(summary, 100, initial_indent=f"  {name:17} ", subsequent_indent=" " * 20))
            for setting in textwrap.wrap("  ".join(settings), 80, break_long_words=False):
                print(" " * 22 + setting)
        print()


def _settings(words: list[str]) -> dict[str, Any]:
    from segsweep.sweep.spec.document import plain_value

    parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    names, values = parts[::2], parts[1::2]
    if len(names) != len(values) or not all(name.startswith("--") for name in names):
        raise InputError(f"cannot read '{' '.join(words)}'. Give one image, and settings as in `--population 200`.")
    return {name[2:].replace("-", "_").lower(): plain_value(value) for name, value in zip(names, values, strict=True)}


def _measured(text: str, labels: Any, pixels: Any, spacing: tuple[float, float] | None, regions: int) -> Any:
    """The cartilage of each slice, with its measurements printed."""
    from segsweep.core.cartilage import Shape
    from segsweep.core.images.discovery import Listing
    from segsweep.core.images.loading import Preparation
    from segsweep.sweep.spec.cartilage import read_picking
    from segsweep.sweep.spec.document import Document

    picking = read_picking(
        Document.parse(f"cartilage: {{{text}}}", Path.cwd(), "--cartilage"), Listing([], 0), Preparation(), regions
    )
    masks = picking.cartilage_of_volume(labels, pixels)
    rows = [{"slice": number, **row} for number, mask in enumerate(masks) for row in Shape(mask, spacing).report()]
    for values in (rows[0], *(row.values() for row in rows)):
        print("".join(f"{value:>12.6g}" if isinstance(value, float) else f"{value:>12}" for value in values))
    return masks.astype("uint8")


def phantoms(
    out: Annotated[Path, Argument(help="A new folder.")],
    count: Annotated[int, Option(min=2, max=100_000)] = 100,
    size: Annotated[int, Option(min=32, max=2048)] = 256,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Draw knee phantoms with healthy and thinned cartilage, and their masks. They are drawings, not scans."""
    from PIL import Image

    from segsweep.core.phantoms import knee_phantom

    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Name a new folder.")
    for number in range(seed, seed + count):
        pixels, mask = knee_phantom(number, size, thinned=number % 2 == 1)
        for folder, values in (("images", pixels), ("masks", mask * 255)):
            (place := out / folder / ("healthy", "thinned")[number % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(place / f"knee_phantom_{number}.png")
    print(f"Wrote {out / 'images'} and {out / 'masks'}")


def segment(
    context: Context,
    image: Annotated[Path, Argument(help="An image, a volume, or a folder with one DICOM series.")],
    out: Annotated[Path, Option(help="The labels: .nii.gz, .nii, .tif, .png or .npy.")],
    method: str = "otsu",
    regions: int = 4,
    seed: int = 0,
    window: Annotated[str, Option(help="auto, minmax or LOW,HIGH.")] = "auto",
    channel: Annotated[
        list[Path] | None, Option(help="A further modality, for mdpso: T1ce, T1, T2 after FLAIR.")
    ] = None,
    cartilage: Annotated[
        str | None, Option(help="Write and measure one class, picked as in 'rank: 1, roi: [0, 99, 0, 99]'.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Segment one image or volume. Give the method's settings as further options, such as --population 200."""
    import numpy as np

    from segsweep.core import segmentation
    from segsweep.core.images.volumes import load_volume, write_labels
    from segsweep.core.images.window import checked_window
    from segsweep.core.kernel import is_compiled

    _load(plugins)
    settings, scan = _settings(context.args), load_volume(image)
    if out.exists() and any(map(out.samefile, [image, *(channel or ())])):
        raise InputError(f"{out} is the scan itself. Give --out another name.")
    if not is_compiled():
        print("Compiling kernels. That takes some seconds, once on each machine.")
    scans = [scan, *(replace(more := load_volume(path), values=more.as_in(scan, path.name)) for path in channel or ())]
    if len({each.values.shape for each in scans}) > 1:
        raise InputError(f"the channels differ in shape. Resample them onto {image}.")
    levels = checked_window(window.split(",") if "," in window else window)
    channels = np.stack([each.pixels(slice(None) if len(scan.values) > 1 else 0, levels) for each in scans])
    settings |= {"channel_axis": 0} if channel else {}
    result = segmentation.segment(channels if channel else channels[0], method, regions=regions, seed=seed, **settings)
    labels = result.labels.reshape(scan.values.shape)
    if cartilage is not None:
        labels = _measured(cartilage, labels, channels[0].reshape(labels.shape), scan.spacing, regions)
    write_labels(out, labels, scan)
    found = f"{result.clusters} clusters" if result.clusters else f"Thresholds {list(result.thresholds)} on 0..255"
    gap = "" if result.gap is None else f", gap to the optimum {result.gap:.2g}"
    print(f"{found}, fitness {result.fitness:.6g}{gap}, {result.evaluations:,} evaluations.")
    if result.clusters == regions:
        print("That is the most that --regions allows, so the bound may have chosen it. Try --criterion likelihood.")
    print(f"Wrote {out}")


def compile_kernels() -> None:
    """Compile every kernel now, as for a container image. Otherwise each is compiled at its first use."""
    from segsweep.core.kernel import CACHE
    from segsweep.sweep.studies.rehearsal import rehearse_everything

    rehearse_everything()
    print(f"The kernels are in {CACHE}")
