"""The per-cell values that can be averaged, with the direction in which each is better."""

from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    higher_is_better: bool | None  # None where it depends on the objective
    stability: bool = False  # compares a method's noisy result with its own clean one


SHAPES = ("area", "perimeter", "skeleton", "thickness")
MEASURES = {
    "ssim": Measure("SSIM", True, True),
    "mse": Measure("MSE", False, True),
    "correlation": Measure("Correlation", True, True),
    "snr": Measure("SNR (dB)", True, True),
    "dice": Measure("Dice", True, True),
    "jaccard": Measure("Jaccard", True, True),
    "reference_dice": Measure("Dice against clean Otsu", True),
    "explained_variance": Measure("Explained variance", True),
    "truth_dice": Measure("Dice against the mask", True),
    "truth_hd95": Measure("HD95 from the mask (mm, or pixels without a spacing)", False),
    **{f"{name}_error": Measure(f"{name.capitalize()} error (%)", False) for name in SHAPES},
    **{name: Measure(f"Cartilage {name} (pixels)", None) for name in SHAPES},
    "asa_dice": Measure("ASA-Dice (an upper bound)", True),
    "gap": Measure("Gap to the optimum", False),
    "fitness": Measure("Fitness", None),
    "seconds": Measure("Seconds", False),
}
QUALITY = tuple(MEASURES)[: tuple(MEASURES).index("truth_hd95") + 1]
