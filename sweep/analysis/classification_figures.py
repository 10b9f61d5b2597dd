"""The figures of a classification study."""

from itertools import cycle

import numpy as np
import pandas as pd

from segsweep.sweep.analysis import gallery
from segsweep.sweep.analysis.charts import METHOD_COLOURS, Axis, Chart, Look, Panel, Series
from segsweep.sweep.analysis.pictures import outlined, picture_panel
from segsweep.sweep.analysis.snapshot import Snapshot
from segsweep.sweep.analysis.tables import table

_COLOURS = dict(
    zip(
        ("rcga_rbfnn", "ga_rbfnn", "svm", "mlp", "elm", "forest", "resnet18", "googlenet"),
        cycle(list(METHOD_COLOURS.values())[2:]),
    )
)
_SHOWN = 12


def _by_row(snapshot: Snapshot, name: str) -> dict[str, tuple[pd.DataFrame, Look]]:
    """A table's parts, one for each row of the summary."""
    frame = table(snapshot, name).frame
    kinds = {each["label"]: each["name"] for each in snapshot.resolved["classifiers"]}
    titles = frame.classifier + (", share " + frame.training_share.astype(str) if "training_share" in frame else "")
    rows: dict[str, tuple[pd.DataFrame, Look]] = {}
    for title, part in frame.groupby(titles, sort=False):
        colour = _COLOURS[kinds[part.classifier.iloc[0]]]
        rows[title] = part, Look(colour, sum(look.colour == colour for _, look in rows.values()))
    return rows


def row_names(snapshot: Snapshot) -> list[str]:
    return list(_by_row(snapshot, "scores"))


def roc(snapshot: Snapshot) -> Chart:
    healthy, lines = snapshot.resolved["classes"][0], [Series("rule", "", [0, 1], [0, 1], Look("#E0E0E0"))]
    for title, (part, look) in _by_row(snapshot, "scores").items():
        counts = pd.crosstab(part[f"p_{healthy}"], part.truth != healthy).reindex(columns=[False, True], fill_value=0)
        false, true = ([0, *(counts[side].cumsum() / counts[side].sum())] for side in (False, True))
        lines.append(Series("line", title, false, true, look))
    panel = Panel("", lines, Axis("1 - specificity"), Axis("Sensitivity"))
    return Chart("roc", f"ROC curves. {table(snapshot, 'summary').caption}", [panel], 1, 420)


def confusions(snapshot: Snapshot) -> Chart:
    classes, panels = snapshot.resolved["classes"], []
    for title, (part, look) in list(_by_row(snapshot, "confusion").items())[:_SHOWN]:
        x, y = ([classes.index(name) for name in part[column]] for column in ("predicted", "truth"))
        points = Series("points", "", x, y, look, labels=[f" {count}" for count in part.images])
        limits = (-0.5, len(classes) - 0.5)
        panels.append(
            Panel(
                title,
                [points],
                Axis("Predicted", ticks=classes, limits=limits),
                Axis("True", ticks=classes, limits=limits[::-1]),
            )
        )
    return Chart(
        "confusion",
        f"Confusion matrices of up to {_SHOWN} rows. {table(snapshot, 'confusion').caption}",
        panels,
        3,
        60 * len(classes) + 30,
    )


def training(snapshot: Snapshot) -> Chart:
    networks = {each["label"] for each in snapshot.resolved["classifiers"] if "epochs" in each}
    lines: dict[bool, list[Series]] = {}
    for title, (part, look) in _by_row(snapshot, "training").items():
        lines.setdefault(part.classifier.iloc[0] in networks, []).append(
            Series("line", title, part.step.tolist(), part.error.tolist(), look)
        )
    axes = {True: ("Epoch", "Cross-entropy"), False: ("Iteration, then gradient step", "MSE")}
    panels = [Panel("", series, Axis(axes[deep][0]), Axis(axes[deep][1], log=True)) for deep, series in lines.items()]
    return Chart("training", table(snapshot, "training").caption, panels)


def misclassified(snapshot: Snapshot, title: str) -> Chart:
    part, numbers = _by_row(snapshot, "scores")[title][0], {name: at for at, name in enumerate(snapshot.images.image)}
    wrong = part[part.truth != part.predicted]
    panels = []
    for row in wrong.loc[wrong.filter(regex="^p_").max(axis=1).nlargest(_SHOWN).index].itertuples():
        image = gallery.image_of(snapshot, numbers[row.image])
        zoom = np.ones((max(1, 200 // max(image.pixels.shape)),) * 2, np.uint8)
        picture = outlined(np.kron(image.pixels, zoom), np.kron(np.asarray(image.mask), zoom))
        panels.append(picture_panel(f"{row.truth} as {row.predicted}", picture))
    caption = f"The surest of the {len(wrong)} mistakes of {title}, with the region of interest in yellow."
    return Chart("label-maps-misclassified", caption, panels, 6, 160)
