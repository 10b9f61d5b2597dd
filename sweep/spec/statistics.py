"""The tests that a spec declares, before any result is seen."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Gt, Lt


@dataclass(frozen=True)
class Statistics:
    """`success` is the Dice at which McNemar's test counts a unit as segmented well."""

    test: Literal["wilcoxon", "t"] = "wilcoxon"
    unit: Literal["subject", "slice"] = "subject"
    baselines: str | tuple[str, ...] = ()
    alpha: Annotated[float, Gt(0), Lt(1)] = 0.05
    success: Annotated[float, Gt(0), Lt(1)] = 0.85

    @property
    def baseline_names(self) -> tuple[str, ...]:
        return (self.baselines,) if isinstance(self.baselines, str) else tuple(self.baselines)
