"""The spec of a tumour study."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args

from annotated_types import Ge, Gt, Le

from segsweep.core.brain.cases import CasePreparation
from segsweep.core.brain.pipelines import Pipeline, swarm_of
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Listing
from segsweep.core.learners import Boosting, Forest
from segsweep.core.settings import Count, Regions, Seed, annotations, build, checked, reject_others, settings_of
from segsweep.sweep.spec.axes import combinations
from segsweep.sweep.spec.document import Document, as_list, as_mapping
from segsweep.sweep.spec.grid import read_listing, read_preparation

KEYS = (
    "study",
    "cases",
    "subject",
    "dimensions",
    "slices",
    "seed",
    "pipelines",
    "folds",
    "split",
    "voxel",
    "samples",
    "mdpso",
    "forest",
    "boosting",
)
_PAPER_SWARMS = {
    2: {"population": 64, "min_clusters": 10, "max_clusters": 20, "cluster_step": 2},
    3: {"population": 128, "min_clusters": 30, "max_clusters": 60, "cluster_step": 2},
}
_MAX_CANDIDATES = 200
_L = TypeVar("_L")


@dataclass(frozen=True)
class TumourSpec:
    listing: Listing
    preparation: CasePreparation
    seed: int
    pipelines: list[Pipeline]
    folds: int
    split: tuple[float, ...] | None  # shares of training, validation and test subjects, in place of folds
    voxel: float
    samples: int
    mdpso: dict[str, Any]
    forests: list[Forest]
    boosters: list[Boosting]

    @classmethod
    def read(cls, document: Document) -> "TumourSpec":
        document.allow(KEYS)
        dimensions = document.get("dimensions", Literal[2, 3], 2)
        with document.at("pipelines"):
            pipelines = [checked("pipelines", name, Pipeline) for name in as_list(document.values.get("pipelines"))]
        with document.at("mdpso"):
            given = document.values.get("mdpso")
            given = given[0] if isinstance(given, list) and len(given) == 1 else given  # as pasted from best.yaml
            swarm = _PAPER_SWARMS[dimensions] | as_mapping("mdpso", given)
            swarm.pop("name", None)  # so that a tuning study's best settings can be pasted in
            most = checked("max_clusters", swarm["max_clusters"], Regions)
            method = swarm_of(swarm)[0]
        with document.at():
            if "cases" not in document.values:
                raise InputError("no cases are named. Add, for example, `cases: brats/`.", "cases")
            if {"folds", "split"} <= set(document.values):
                raise InputError("`split` takes the place of `folds`. Keep one.", "split")
            if dimensions == 3 and "slices" in document.values:
                raise InputError("`slices` picks the slices of a 2-D study. Remove it.", "slices")
        share = Annotated[float, Gt(0)]
        return cls(
            preparation=CasePreparation(slices=read_preparation(document).slices, dimensions=dimensions),
            seed=document.get("seed", Seed, 0),
            pipelines=list(dict.fromkeys(pipelines or get_args(Pipeline))),
            folds=document.get("folds", Annotated[int, Ge(2), Le(1000)], 5),
            split=document.get("split", tuple[share, Annotated[float, Ge(0)], share]),
            voxel=document.get("voxel", Annotated[float, Gt(0), Le(10)], dimensions - 1.0),
            samples=document.get("samples", Count, {2: 1500, 3: 10_000}[dimensions]),
            mdpso={**method.settings, "max_clusters": most, "placement": method.placement},
            forests=_candidates(document, "forest", Forest),
            boosters=_candidates(document, "boosting", Boosting),
            listing=read_listing(document),
        )

    def resolved(self) -> dict[str, Any]:
        plain = {
            name: getattr(self, name) for name in ("seed", "pipelines", "folds", "split", "voxel", "samples", "mdpso")
        }
        learners = {"forest": list(map(settings_of, self.forests)), "boosting": list(map(settings_of, self.boosters))}
        return {**settings_of(self.preparation), **plain, **learners}


def _candidates(document: Document, key: str, cls: type[_L]) -> list[_L]:
    """A list in any setting makes candidates, among which validation cases choose."""
    with document.at(key):
        given = as_mapping(key, document.values.get(key))
        kind: type = cls
        reject_others(key, given, annotations(kind))
        return list(dict.fromkeys(build(cls, settings) for settings in combinations(given, _MAX_CANDIDATES)))
