"""The columns on disk. A cell stores three keys; the names behind them are in the plan tables."""

import pyarrow as pa

from segsweep.sweep.analysis.measures import SHAPES

CARTILAGE = (
    *SHAPES,
    *(f"{name}_mm" for name in SHAPES),
    "truth_dice",
    "truth_hd95",
    *(f"{name}_error" for name in SHAPES),
)
SCORES = (
    *("ssim", "mse", "correlation", "snr", "dice", "jaccard"),
    *(
        "reference_dice",
        "explained_variance",
        *CARTILAGE,
        "asa",
        "asa_dice",
        "smallest_class",
        "single_level_classes",
        "clusters",
        "clipped",
    ),
    *("fitness", "gap", "seconds", "cpu_seconds"),
)
KEYS = ("image_key", "condition_key", "variant_key")
_MARK = pa.struct(
    {
        "island": pa.int16(),
        "iteration": pa.int64(),
        "evaluations": pa.int64(),
        "fitness": pa.float64(),
        "migrants_from": pa.list_(pa.int16()),
    }
)
CELLS = pa.schema(
    {
        **dict.fromkeys((*KEYS, "seed", "noise_seed", "evaluations"), pa.int64()),
        **dict.fromkeys(SCORES, pa.float64()),
        "thresholds": pa.list_(pa.int16()),
        "vertices": pa.list_(pa.float64()),
        "history": pa.list_(_MARK),
        "processor": pa.string(),  # in timing studies
        "skipped": pa.string(),  # why this cell has no result and never will
    }
)


def _schema(integers: str, texts: str, **others: pa.DataType) -> pa.Schema:
    return pa.schema(
        {**dict.fromkeys(integers.split(), pa.int64()), **dict.fromkeys(texts.split(), pa.string()), **others}
    )


PLAN = {
    "images": _schema(
        "image_key image_id subject_id slice", "image subject file path mask_path", channel_paths=pa.list_(pa.string())
    ),
    "conditions": _schema(
        "condition_key condition_id series_id repeat",
        "noise series parameter noise_setting",
        level=pa.float64(),
    ),
    "variants": _schema("variant_key variant_id regions", "method variant name setting"),
}
FAILURES = pa.schema(
    {
        **dict.fromkeys(("kind", "image", "reason", "method"), pa.string()),
        "regions": pa.int64(),
        "cells": pa.int64(),
    }
)


def captioned(table: pa.Table, caption: str, **notes: str) -> pa.Table:
    """A study's own table, which carries its caption in its file."""
    return table.replace_schema_metadata({"caption": caption, **notes})


def note_of(table: pa.Table, name: str) -> str:
    """What `captioned` stored under this name, if anything."""
    return str((table.schema.metadata or {}).get(name.encode(), b"").decode())
