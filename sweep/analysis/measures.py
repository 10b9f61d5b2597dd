"""The per-cell values that can be averaged, with the direction in which each is better."""

from typing import NamedTuple


class Measure(NamedTuple):
    label: str
    higher_is_better: bool | None  # None where it depends on the objective
    stability: bool = False  # compares a method's noisy result with its own clean one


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
    "asa_dice": Measure("ASA-Dice (an upper bound)", True),
    "gap": Measure("Gap to the optimum", False),
    "fitness": Measure("Fitness", None),
    "seconds": Measure("Seconds", False),
}
QUALITY = tuple(name for name in MEASURES if name not in ("asa_dice", "gap", "fitness", "seconds"))
