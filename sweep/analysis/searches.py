"""Tables on how the searches went: gaps to the optimum, convergence, islands and time."""

import math

from segsweep.sweep.analysis.snapshot import Snapshot, Table, remembered

_TRACED_IMAGES = 40

# A mark's distance from the exact optimum, which follows from the cell's final fitness and gap.
_GAP = """CASE WHEN mark.fitness = fitness THEN gap
    ELSE gap + abs(mark.fitness - fitness) * (1 - sign(fitness - mark.fitness) * gap) / abs(fitness) END"""
HISTORY = """SELECT cell_id, image, variant AS method, regions, noise, level, repeat, mark.*
    FROM (SELECT *, unnest(history) AS mark FROM cells)
    ORDER BY image_id, condition_id, variant_id, regions, mark.iteration, mark.island"""


@remembered
def gaps(snapshot: Snapshot) -> Table:
    frame = snapshot.query(
        f"""SELECT regions, variant_id, count(*) AS cells, avg(evaluations) AS evaluations, avg(gap) AS mean_gap,
            max(gap) AS worst_gap, avg((gap = 0)::INT) AS hit_rate, count(*) - count(gap) AS missing,
            avg((single_level_classes > 0)::INT) AS single_level_share, avg(clusters) AS clusters,
            avg((clusters = regions)::INT) AS at_most FROM {snapshot.comparable} GROUP BY ALL"""
    )
    caption = (
        "Each method's relative gap to the exact optimum of its own objective (squared error for K-means and FCM), and "
        "the share of cells that hit it. The gap is missing where no exact solver exists. single_level_share is the "
        "share of cells with a class of one grey level."
    )
    if frame.clusters.isna().all():
        frame = frame.drop(columns=["clusters", "at_most"])
    else:
        caption += " clusters is the mean count that MDPSO chose. Where at_most is near 1, the bound chose it instead."
    return Table(snapshot.named(frame), f"{caption} {snapshot.basis('cell')}")


@remembered
def convergence(snapshot: Snapshot, regions: int | None = None, islands: bool = False) -> Table:
    stride = max(1, math.ceil(len(snapshot.images) / _TRACED_IMAGES))
    keys = "regions, variant_id, iteration" + ", island" * islands
    chosen = "" if regions is None else f"AND regions = {int(regions)}"
    frame = snapshot.query(
        f"""WITH marks AS (
                SELECT image_id, condition_id, regions, variant_id, mark.*, {_GAP} AS to_optimum,
                    abs(mark.fitness - fitness) AS to_end
                FROM (SELECT *, unnest(history) AS mark FROM cells WHERE image_id % {stride} = 0 {chosen})),
            leaders AS (
                SELECT image_id, condition_id, {keys}, sum(evaluations) AS evaluations,
                    arg_min(fitness, to_end) AS fitness, min(to_optimum) AS gap FROM marks GROUP BY ALL)
            SELECT {keys}, count(*) AS n, avg(evaluations) AS evaluations, avg(fitness) AS fitness, avg(gap) AS gap,
                count(*) - count(fitness) AS missing FROM leaders GROUP BY ALL ORDER BY {keys}"""
    )
    caption = (
        f"The best fitness so far {'on each island ' * islands}and its gap to the exact optimum, as "
        f"means over n traced searches on up to {_TRACED_IMAGES} images. The table `history` has every traced search."
    )
    return Table(snapshot.named(frame), caption)


@remembered
def timing(snapshot: Snapshot) -> Table:
    timed = snapshot.study == "timing"
    # Exact quartiles hold every value in memory, which only a timing study's small size allows.
    spread = "median(seconds) AS median, quantile_cont(seconds, 0.25) AS q1, quantile_cont(seconds, 0.75) AS q3,"
    extra = f"{spread} avg(cpu_seconds) AS cpu_seconds, string_agg(DISTINCT processor, ', ') AS processor," * timed
    frame = snapshot.query(
        f"""SELECT series_id, regions, variant_id, count(*) AS cells, avg(seconds) AS seconds, {extra}
            avg(evaluations) AS evaluations FROM {snapshot.comparable} GROUP BY ALL"""
    )
    caption = (
        "Wall seconds for one image (mean and quartiles) and mean CPU seconds, from pixels to "
        "labels, after warm-up, on one thread, with nothing shared between methods and no other unit on the node."
        if timed
        else "Mean seconds for one fit. Filters, votes, histograms and tables are left out, and workers "
        "compete for the processor: use `study: timing` for figures to publish."
    )
    return Table(snapshot.named(frame), caption)
