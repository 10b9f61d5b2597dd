"""The part of a spec that the robustness, timing and tuning studies share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge, Le

from segsweep.core.brain.cases import CasePreparation, find_cases
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Listing, find_scans
from segsweep.core.images.loading import Preparation
from segsweep.core.images.window import checked_window
from segsweep.core.keys import key_of
from segsweep.core.metrics import Scoring
from segsweep.core.registry import load_plugin
from segsweep.core.settings import Regions, Seed, build, checked, settings_of
from segsweep.sweep.spec.axes import Arm, Condition, read_arms, read_conditions
from segsweep.sweep.spec.document import Document, axis
from segsweep.sweep.spec.statistics import Statistics

if TYPE_CHECKING:
    from segsweep.core.cartilage import Picking

KEYS = (
    *("study", "images", "cases", "masks", "cartilage", "subject", "window", "slices", "resize", "plugins"),
    *("seed", "repeats", "regions", "noise", "methods", "label_encoding", "snr", "convergence", "statistics"),
)


@dataclass(frozen=True)
class Measures:
    """What is recorded about each cell."""

    scoring: Scoring
    picking: "Picking | None"
    convergence: Literal["sample", "all"]


@dataclass(frozen=True)
class GridSpec:
    listing: Listing
    preparation: Preparation
    seed: int
    regions: list[int]
    conditions: list[Condition]
    arms: list[Arm]
    measures: Measures
    statistics: Statistics

    @classmethod
    def read(cls, document: Document, *sections: str, repeats: int = 1) -> "GridSpec":
        document.allow((*KEYS, *sections))
        for plugin in document.texts("plugins"):
            with document.at("plugins"):
                load_plugin(document.plugin_files.get(plugin, document.base / plugin))
        seed = document.get("seed", Seed, 0)
        repeats = document.get("repeats", Annotated[int, Ge(1), Le(10_000)], repeats)
        with document.at("regions"):
            counts = [checked("regions", k, Regions) for k in axis("regions", document.values.get("regions", 4))]
        with document.at():
            scoring = build(Scoring, document.values)
        convergence = document.get("convergence", Literal["sample", "all"], "sample")
        conditions, arms = read_conditions(document, seed, repeats), read_arms(document)
        statistics = document.section("statistics", Statistics)
        with document.at("statistics"):
            statistics = statistics.among([arm.name for arm in arms])
        preparation, listing, picking = read_preparation(document), read_listing(document), None
        if "cartilage" in document.values or any(source.mask for source in listing.sources):
            from segsweep.sweep.spec.cartilage import read_picking

            picking = read_picking(document, listing, preparation, min(counts))
        measures = Measures(scoring, picking, convergence)
        return cls(
            listing,
            preparation,
            seed,
            sorted(set(counts)),
            conditions,
            arms,
            measures,
            statistics,
        )

    def variant_key(self, arm: Arm, regions: int, study: str) -> int:
        measures = self.measures
        traced = measures.convergence if arm.method.evaluations else None
        return key_of(
            study,
            arm.key,
            regions,
            settings_of(measures.scoring),
            measures.picking and settings_of(measures.picking),
            traced,
        )

    def resolved(self) -> dict[str, Any]:
        """The spec with every default filled in."""
        noises: dict[str, Any] = {}
        for condition in self.conditions:
            if condition.model and condition.repeat == 0:
                fixed = {**settings_of(condition.model), condition.parameter: []}
                curve = noises.setdefault(condition.series, {"noise": condition.noise, **fixed})
                curve[condition.parameter].append(condition.level)
        return {
            **settings_of(self.preparation),
            **settings_of(self.measures.scoring),
            "cartilage": self.measures.picking and settings_of(self.measures.picking),
            "convergence": self.measures.convergence,
            "seed": self.seed,
            "repeats": 1 + max(condition.repeat for condition in self.conditions),
            "regions": self.regions,
            "noise": noises,
            "methods": [{"name": arm.method.name, "label": arm.name, **arm.method.settings} for arm in self.arms],
            "statistics": settings_of(self.statistics),
        }


def read_preparation(document: Document) -> Preparation:
    slices, resize = document.values.get("slices"), document.values.get("resize")
    with document.at():
        if isinstance(slices, str) and not slices.isdigit():
            raise InputError(f"slices cannot be {slices!r}: give a list, or {{from: 10, to: 20, step: 1}}.", "slices")
        if slices is not None:
            slices = tuple(sorted({checked("slices", n, Annotated[int, Ge(0)]) for n in axis("slices", slices)}))
        if "cases" in document.values:
            if clash := {"images", "masks", "window", "resize"} & set(document.values):
                raise InputError(f"`cases` brings its own {min(clash)}. Remove one of the two.", min(clash))
            return CasePreparation(slices=slices, eight_bit=True)
        if resize is not None:
            if not isinstance(resize, list | tuple) or len(resize) != 2:
                raise InputError(f"resize cannot be {resize!r}: give [rows, columns].", "resize")
            resize = tuple(checked("resize", side, Annotated[int, Ge(11), Le(8192)]) for side in resize)
        return Preparation(checked_window(document.values.get("window") or "auto"), slices, resize)


def read_listing(document: Document, find: Callable[..., Listing] = find_scans) -> Listing:
    if document.upload:
        return document.upload.listing
    images, subject = document.texts("images"), document.get("subject", str)
    with document.at():
        if not images and "cases" not in document.values:
            raise InputError("no images are named. Add, for example, `images: scans/`.", "images")
        try:
            re.compile(subject or "")
        except re.error as error:
            raise InputError(f"subject is not a regular expression: {error}. Try '(P\\d+)_'.", "subject") from None
        if "cases" in document.values:
            return find_cases(document.texts("cases"), document.base, subject)
        return find(images, document.base, subject, document.texts("masks"))
