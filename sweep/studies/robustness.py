"""The main study: every method x region count x noise level on every image."""

from segsweep.core.histogram import shortfall
from segsweep.core.images.survey import Catalogue, Entry, Failure
from segsweep.sweep.session import Estimate, Session, Study
from segsweep.sweep.spec.axes import Arm
from segsweep.sweep.spec.document import Document
from segsweep.sweep.spec.grid import GridSpec
from segsweep.sweep.store.folder import Folder
from segsweep.sweep.studies.cells import Block, Variant
from segsweep.sweep.studies.planning import Grid, Planner, expected_seconds, plan_tables

_SAMPLE_SECONDS = 0.5
_BYTES_PER_CELL = 85


class Robustness(Study):
    name = "robustness"
    spec: GridSpec
    unit = Block

    def __init__(self, document: Document, *sections: str, repeats: int = 1) -> None:
        self.spec = GridSpec.read(document, *sections, repeats=repeats)
        with document.at():
            files = [Entry("", "", source, 0, 0, 0, 0) for source in self.listing.sources]
            Grid(files, self.spec.conditions, self.variants(self.spec.arms)).check_size()

    def variants(self, arms: list[Arm]) -> list[Variant]:
        spec = self.spec
        return [Variant(arm, k, spec.variant_key(arm, k, self.name)) for arm in arms for k in spec.regions]

    def grid(self, catalogue: Catalogue) -> Grid:
        grid = Grid(catalogue.entries, self.spec.conditions, self.variants(self.spec.arms))
        grid.check_size()
        return grid

    def foreseen(self, catalogue: Catalogue) -> list[Failure]:
        most = max(self.spec.regions)
        poor = (entry for entry in catalogue.entries if entry.levels < most)
        return [Failure("skipped", entry.name, str(shortfall(entry.levels, most))) for entry in poor]

    def conduct(self, session: Session, catalogue: Catalogue) -> None:
        grid = self.grid(catalogue)
        session.expect(grid.size)
        session.publish(plan_tables(grid))
        Planner(self.spec, self.unit).complete(session, grid)

    def estimate(self, catalogue: Catalogue, folder: Folder | None) -> Estimate:
        grid = self.grid(catalogue)
        stored = int(grid.stored_counts(folder).sum()) if folder else 0
        left = grid.size - stored
        return Estimate(
            len(grid.entries),
            grid.size,
            stored,
            left and left * self.cell_seconds(grid),
            left * _BYTES_PER_CELL,
        )

    def cell_seconds(self, grid: Grid) -> float:
        """The mean time of a cell: the model behind unit sizes, scaled by a sample of real cells."""
        entry = sorted(grid.entries, key=lambda entry: entry.pixels)[len(grid.entries) // 2]
        image = self.preparation.load(entry.source).images[entry.number]
        variants = grid.variants[:: max(1, len(grid.variants) // 40)]
        row = sum(expected_seconds(variant, entry.pixels) for variant in variants)
        first = [condition for condition in grid.conditions if condition.repeat == 0]
        conditions = first[:: max(1, round(len(first) * row / _SAMPLE_SECONDS))]
        self.unit([entry], first[-1:], variants[:1], self.spec.measures, self.spec.seed).run([image])
        seconds = self.unit([entry], conditions, variants, self.spec.measures, self.spec.seed).run([image]).seconds
        pixels = sum(entry.pixels for entry in grid.entries) // len(grid.entries)
        mean = sum(expected_seconds(variant, pixels) for variant in grid.variants) / len(grid.variants)
        return mean * seconds / (row * len(conditions))
