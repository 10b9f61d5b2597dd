"""The figures of a tumour study."""

import numpy as np

from segsweep.core.arrays import Array
from segsweep.core.brain.pipelines import Working
from segsweep.sweep.analysis import gallery
from segsweep.sweep.analysis.charts import Axis, Chart, Look, Panel, Series
from segsweep.sweep.analysis.pictures import coloured, outlined, picture_panel
from segsweep.sweep.analysis.snapshot import Snapshot, remembered
from segsweep.sweep.analysis.tables import table, table_names
from segsweep.sweep.studies.steps import load_arrays

LOOKS = {
    "context_boosting": Look("#0072B2"),
    "gabor_forest": Look("#E69F00", 1),
    "gabor_mdpso_forest": Look("#009E73", 3),
}
_SHOWN_FEATURES = 15


def case_scores(snapshot: Snapshot, metric: str) -> Chart:
    frame, caption = table(snapshot, "scores")
    order = frame.groupby("case")[metric].mean().rank(method="first")
    groups = list(frame.groupby("pipeline", sort=False))
    points = [
        Series("points", name, order[cases.case].tolist(), cases[metric].tolist(), LOOKS[name])
        for name, cases in groups
    ]
    boxes = [
        Series("box", "", [at], [cases[metric].quantile([0, 0.25, 0.5, 0.75, 1]).tolist()], LOOKS[name])
        for at, (name, cases) in enumerate(groups)
    ]
    axis = Axis("HD95 (mm)" if metric == "hd95" else metric.capitalize())
    panels = [
        Panel("", points, Axis("Case, by its mean score"), axis),
        Panel("", boxes, Axis(ticks=[name for name, _ in groups]), axis),
    ]
    return Chart(f"{metric}-by-case", caption, panels)


def importances(snapshot: Snapshot) -> Chart:
    frame, caption = table(snapshot, "importances")
    panels = []
    for name, features in frame.groupby("pipeline", sort=False):
        top = features.head(_SHOWN_FEATURES)
        points = Series("points", "", top.importance.tolist(), list(range(len(top))), LOOKS[name])
        names = Axis(ticks=[feature.partition(" at ")[0] for feature in top.feature], limits=(len(top) - 0.5, -0.5))
        clustered = features.importance[features.feature.str.startswith("cluster")].sum()
        title = f"{name}: cluster features have {clustered:.0%}" if clustered else name
        panels.append(Panel(title, [points], Axis("Share of the gain"), names))
    return Chart("importances", caption, panels, 1, 420)


@remembered
def _maps(snapshot: Snapshot, case: str) -> dict[str, Array]:
    """Compressed to bytes, as (slices, rows, columns)."""
    image = gallery.image_of(snapshot, snapshot.images.image.tolist().index(case))
    flair, scores = image.pixels[0].astype(np.float32), table(snapshot, "scores").frame
    maps = {
        "flair": (255 * np.minimum(flair / np.percentile(flair[flair > 0], 99.5), 1)).astype(np.uint8),
        "truth": image.mask,
    }
    maps |= {
        row.pipeline: load_arrays(snapshot.folder, row.file)["mask"] for row in scores[scores.case == case].itertuples()
    }
    if "clusters" in table_names(snapshot):
        [file] = table(snapshot, "clusters").frame.query("case == @case").file
        maps["clusters"] = Working(image, snapshot.resolved["voxel"]).expanded(
            load_arrays(snapshot.folder, file)["labels"] + 1, 0
        )
    return {name: np.reshape(values, (-1, *flair.shape[-2:])) for name, values in maps.items() if values is not None}


def slice_range(snapshot: Snapshot, case: str) -> tuple[int, int]:
    """How many slices a case has, and which holds the most tumour."""
    areas = _maps(snapshot, case)["truth"].sum(axis=(1, 2))
    return len(areas), int(areas.argmax())


def overlays(snapshot: Snapshot, case: str, number: int) -> Chart:
    maps = {name: values[number] for name, values in _maps(snapshot, case).items()}
    pictures = {
        "FLAIR": maps["flair"],
        **{name: outlined(maps["flair"], maps["truth"], maps[name]) for name in LOOKS if name in maps},
    }
    if "clusters" in maps:
        pictures["MDPSO clusters"] = coloured(maps["clusters"], int(maps["clusters"].max()) + 1, maps["truth"])
    caption = f"{case}: each pipeline's prediction in blue, and the outline of the truth."
    return Chart("label-maps-tumour", caption, [picture_panel(*item) for item in pictures.items()], 5, 220)
