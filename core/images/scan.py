"""What every reader returns, and the rules that they share."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from segsweep.core.arrays import Array, Doubles, Pixels
from segsweep.core.errors import InputError
from segsweep.core.images.window import Window, apply_window

MAX_SLICE_PIXELS = 8192 * 8192
MAX_FILE_PIXELS = 2**30
TOO_LARGE = f"past the limit of {MAX_SLICE_PIXELS:,} pixels a slice and {MAX_FILE_PIXELS:,} a file. Crop or split it."
_LUMA = np.array([0.299, 0.587, 0.114])


class Membership(NamedTuple):
    """Where a DICOM file belongs. These ids group files in memory and are never stored."""

    patient: str
    series: str
    normal: tuple[float, ...]
    position: float
    instance: float


@dataclass(frozen=True)
class Scan:
    values: Array  # (slices, rows, columns); uint8 if the file is 8-bit, and NaN where it is padded
    spacing: tuple[float, float] | None = None  # between rows and between columns, in mm
    inverted: bool = False
    membership: Membership | None = None
    affine: Doubles = field(default_factory=lambda: np.eye(4))  # from NIfTI voxels to RAS mm
    axes: tuple[int, ...] = (2, 1, 0)  # the NIfTI axes that are slices, rows and columns
    shape: tuple[int, ...] | None = None  # of a NIfTI file
    hounsfield: bool = False  # known to be CT
    lossy: bool = False  # a JPEG picture
    even: bool = True  # whether `affine` puts every slice in its place
    reordered: bool = False  # whether its frames are stored in another order

    @property
    def _grid(self) -> tuple[int, ...]:
        return (*self.shape, 1, 1)[:3] if self.shape else self.values.shape[::-1]

    def as_in(self, other: "Scan", name: str) -> Array:
        """The values of a NIfTI scan from the file `name`, cut and turned as those of another on the same grid."""
        turn = self._turn_onto(other, name) if self.shape else None
        if turn is None and other.reordered and not self.membership:
            raise InputError(
                f"{name} does not say where its slices lie, and its image's frames are out of order. Save it "
                f"as NIfTI on that grid."
            )
        if turn is None and not (self.shape and other.shape):
            return self.values
        turn = np.eye(3) if turn is None else turn
        volumes = self.values.reshape(-1, self._grid[self.axes[0]], *self.values.shape[1:])
        volumes = volumes.transpose(0, *(1 + self.axes.index(np.abs(turn[axis]).argmax()) for axis in other.axes))
        volumes = np.flip(volumes, tuple(at for at, axis in enumerate(other.axes, 1) if turn[axis].min() < 0))
        return volumes.reshape(-1, *volumes.shape[2:])

    def _turn_onto(self, other: "Scan", name: str) -> Doubles | None:
        """The swaps and flips of axes that lay this grid on the other, if both cover the same space."""
        mapping = (np.linalg.pinv(other.affine) @ self.affine)[:3]
        if self._grid[2] == other._grid[2] == 1:  # tools give a lone slice any thickness
            mapping[:, 2] = 0, 0, 1
        turn = np.rint(mapping[:, :3])
        corner = np.maximum(-turn, 0) @ np.subtract(self._grid, 1)
        fits = np.array_equal(turn @ turn.T, np.eye(3)) and np.array_equal(np.abs(turn) @ self._grid, other._grid)
        if not (fits and np.allclose(mapping[:, :3], turn, atol=0.05)):
            return None
        if np.allclose(mapping[:, 3], corner, atol=0.5):
            return turn
        # An origin of 0 is what tools write when they know none.
        if self.affine[:3, 3].any() and other.affine[:3, 3].any() and (turn != np.eye(3)).any():
            raise InputError(f"{name} runs another way than its image, and lies elsewhere in space. Resample it.")
        return None

    def one_slice(self, number: int) -> "Scan":
        """That slice alone, in its place in the volume."""
        affine = self.affine.copy()
        affine[:, 3] += number % self._grid[self.axes[0]] * affine[:, self.axes[0]]
        return replace(self, values=self.values[number : number + 1], affine=affine, shape=None)

    def pixels(self, part: int | slice, window: Window) -> Pixels:
        values = self.values[part]
        if not self.inverted:
            return apply_window(values, window)
        if values.dtype == np.uint8:
            return 255 - values
        return apply_window(-values.astype(float), window if isinstance(window, str) else (-window[1], -window[0]))


class Unreadable(Exception):
    """Why a file cannot be read, in words that quote nothing from its header."""

    def __init__(self, cause: str, remedy: str = "Export it again, or remove it") -> None:
        super().__init__(f"{cause}. {remedy}.")


def check_size(slices: int, rows: int, columns: int) -> None:
    if rows * columns > MAX_SLICE_PIXELS or slices * rows * columns > MAX_FILE_PIXELS:
        raise InputError(f"{slices} x {rows} x {columns} is {TOO_LARGE}")


def grey(colour: Array) -> Array:
    """The luma of the last axis. Only black becomes 0, so that a mask may be drawn in any colour."""
    luma = colour[..., :3] @ _LUMA
    return (luma if colour.dtype.kind == "f" else np.maximum(np.rint(luma), luma > 0)).astype(colour.dtype)  # type: ignore[no-any-return]


def through_palette(indices: Array, colours: Array) -> Array:
    """The grey of looked-up `colours`. An 8-bit image stays one, though its palette has 16 bits."""
    return grey(colours if indices.itemsize > 1 else (colours >> 8 * int(colours.max() > 255)).astype(np.uint8))


def stated_spacing(sizes: Sequence[float]) -> tuple[float, float] | None:
    """Headers that do not know it leave it out, or give 0 or NaN."""
    return (sizes[0], sizes[1]) if len(sizes) == 2 and all(0 < size < math.inf for size in sizes) else None


def passes(positions: Sequence[float]) -> list[list[int]]:
    """The indices of each pass through a volume, by position. A position that comes again is a new echo or time."""
    rounded = [round(position, 3) for position in positions]
    if len(set(rounded)) < 2:
        return [list(range(len(rounded)))]
    seen, found = Counter[float](), dict[int, list[int]]()
    for index in sorted(range(len(rounded)), key=rounded.__getitem__):
        found.setdefault(seen[rounded[index]], []).append(index)
        seen[rounded[index]] += 1
    return list(found.values())


def stacked(scan: Scan, origins: Doubles) -> Scan:
    """The scan with the step between slices that their `origins`, in RAS mm, show."""
    if not (origins != origins[0]).any():
        return scan
    affine = scan.affine.copy()
    affine[:3, 2] = step = (origins[-1] - origins[0]) / (len(origins) - 1)
    strays = np.linalg.norm(origins - np.linspace(origins[0], origins[-1], len(origins)), axis=1)
    even = bool(strays.max() < 0.25 * np.linalg.norm(step))
    return replace(scan, affine=affine if step.any() else scan.affine, even=even)
