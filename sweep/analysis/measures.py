"""The per-cell values that can be averaged, with the direction in which each is better."""

import math
from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    higher_is_better: bool | None  # None where it depends on the objective
    stability: bool = False  # compares a method's noisy result with its own clean one
    bounds: tuple[float, float] = (0, math.inf)


_SHARE, _ANY = (0, 1), (-math.inf, math.inf)
SHAPES = ("area", "perimeter", "skeleton", "thickness")
MEASURES = {
    "ssim": Measure("SSIM", True, True, (-1, 1)),
    "mse": Measure("MSE", False, True),
    "correlation": Measure("Correlation", True, True, (-1, 1)),
    "snr": Measure("SNR (dB)", True, True, _ANY),
    "dice": Measure("Dice", True, True, _SHARE),
    "jaccard": Measure("Jaccard", True, True, _SHARE),
    "reference_dice": Measure("Dice against clean Otsu", True, bounds=_SHARE),
    "explained_variance": Measure("Explained variance", True, bounds=_SHARE),
    "truth_dice": Measure("Dice against the mask", True, bounds=_SHARE),
    "truth_hd95": Measure("HD95 from the mask (mm, or pixels without a spacing)", False),
    **{f"{name}_error": Measure(f"{name.capitalize()} error (%)", False) for name in SHAPES},
    **{name: Measure(f"Cartilage {name} (pixels)", None) for name in SHAPES},
    "asa_dice": Measure("ASA-Dice (an upper bound)", True, bounds=_SHARE),
    "gap": Measure("Gap to the optimum", False),
    "fitness": Measure("Fitness", None, bounds=_ANY),
    "seconds": Measure("Seconds", False),
}
QUALITY = tuple(MEASURES)[: tuple(MEASURES).index("truth_hd95") + 1]
