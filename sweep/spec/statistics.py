"""The tests that a spec declares, before any result is seen."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from annotated_types import Gt, Lt

from segsweep.core.errors import unknown
from segsweep.sweep.analysis.measures import MEASURES


@dataclass(frozen=True)
class Statistics:
    """`metrics` and `baselines` set the family of tests that Holm's correction covers.

    `success` is the Dice at which McNemar's test counts a unit as segmented well.
    """

    test: Literal["wilcoxon", "t"] = "wilcoxon"
    unit: Literal["subject", "slice"] = "subject"
    baselines: tuple[str, ...] | str = ()
    metrics: tuple[str, ...] | str = ()
    alpha: Annotated[float, Gt(0), Lt(1)] = 0.05
    success: Annotated[float, Gt(0), Lt(1)] = 0.85

    def __post_init__(self) -> None:
        directed = [name for name, measure in MEASURES.items() if measure.higher_is_better is not None]
        for metric in self.metric_names:
            if metric not in directed:
                raise unknown("metric", metric, directed, "metrics")

    def among(self, methods: list[str]) -> "Statistics":
        """With its baselines spelt as these methods are."""
        spelt = {name.lower(): name for name in methods} | {name: name for name in methods}
        names = []
        for baseline in self.baseline_names:
            if not (name := spelt.get(baseline) or spelt.get(baseline.lower())):
                raise unknown("baseline", baseline, methods, "baselines")
            names.append(name)
        return replace(self, baselines=names[0] if isinstance(self.baselines, str) else tuple(names))

    @property
    def baseline_names(self) -> tuple[str, ...]:
        return _names(self.baselines)

    @property
    def metric_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name.lower() for name in _names(self.metrics)))


def _names(given: tuple[str, ...] | str) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))
