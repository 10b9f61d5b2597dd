"""The `cartilage` section of a spec."""

from dataclasses import replace

from segsweep.core.cartilage import Picking, learn_profile
from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Listing, find_scans
from segsweep.core.images.loading import Preparation
from segsweep.core.settings import annotations, build, reject_others
from segsweep.sweep.spec.document import Document, as_list, as_mapping


def read_picking(document: Document, listing: Listing, preparation: Preparation, fewest_regions: int) -> Picking:
    masked = [source.mask is not None for source in listing.sources]
    with document.at("cartilage"):
        given = as_mapping("cartilage", document.values.get("cartilage"))
        reject_others("cartilage", given, {**annotations(Picking), "images": None, "masks": None})
        given = {"pick": "seed" if "seed" in given else "learned" if "masks" in given else "rank"} | given
        if (
            given["pick"] == "learned"
            and {"images", "masks"} <= set(given)
            and not (document.upload and "profile" in given)
        ):
            images, masks = ([str(entry) for entry in as_list(given[key])] for key in ("images", "masks"))
            sources = [source for source in find_scans(images, document.base, None, masks).sources if source.mask]
            if {source.mask for source in sources} & {source.mask for source in listing.sources}:
                raise InputError(
                    "the training masks include test masks. Keep them apart, or use `pick: best_match`.", "masks"
                )
            loaded = [image for source in sources for image in preparation.load(source).images.values()]
            given["profile"] = learn_profile(loaded, build(Picking, {"roi": given.get("roi")}))
            document.values["cartilage"] = given  # so that a job that cannot see these files has it
        picking = build(Picking, given)
        if picking.rank > fewest_regions:
            raise InputError(f"rank cannot be {picking.rank}: there are only {fewest_regions} regions.", "rank")
        if picking.pick == "best_match" and not all(masked):
            raise InputError("`pick: best_match` needs a mask for every image. Add them, or pick by rank.", "pick")
    return picking if picking.pick == "learned" else replace(picking, profile=None)
