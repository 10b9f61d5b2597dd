"""The methods paragraph of a paper, made from a sweep's resolved spec."""

from collections.abc import Iterator
from typing import Any

from segsweep.sweep.analysis.snapshot import Snapshot

PAPERS = {
    "[A]": "Novel Hybrid Optimized Clustering Schemes with Genetic Algorithm and PSO for Segmentation and "
    "Classification of Articular Cartilage Loss from MR Images",
    "[B]": "Performance and Robustness of Regional Image Segmentation Driven by Selected Evolutionary and Genetic "
    "Algorithms: Study on MR Articular Cartilage Images",
    "[D]": "A Multidimensional Particle Swarm Optimization-Based Algorithm for Brain MRI Tumor Segmentation",
}
_WINDOWS = {"auto": "each slice's 0.1st to 99.9th percentile", "minmax": "each slice's full range"}
_ENCODINGS = {
    "index": "class indices 0..k-1",
    "unit": "class indices scaled to 0..1",
    "class_mean": "class mean intensities in 0..1",
}
_HD95 = (
    "HD95 is the larger of the two directed 95th percentiles of boundary distances, in mm where the scan has a "
    "spacing. If only one of the two masks is empty, it is the image's diagonal."
)
_DEPARTURES = {
    "otsu": "Otsu's thresholds are the exact multilevel optimum, not [B]'s one threshold per band",
    "pso": "PSO has an inertia weight and a velocity limit, which [B]'s equation lacks",
    "ga": "GA operator rates that the papers leave open are those listed above",
    "abc": "ABC follows Karaboga where [B] is silent",
    "fpso": "the nine rules of FPSO, which [B] does not list, follow Shi and Eberhart",
    "dpso": "DPSO's swarm counts and stagnation limit, which [B] does not give, follow Couceiro",
    "speckle": "speckle is uniform, as in MATLAB's imnoise",
}


def _listed(settings: dict[str, Any]) -> str:
    def value(each: Any) -> str:
        if not isinstance(each, list):
            return str(each).lower()
        return (
            ", ".join(f"{level:g}" for level in each)
            if len(each) < 6
            else f"{len(each)} levels from {min(each):g} to {max(each):g}"
        )

    return "; ".join(
        f"{key.replace('_', ' ')} {value(each)}" for key, each in settings.items() if each not in (None, "")
    )


def _described(name: str, settings: dict[str, Any], *hidden: str) -> str:
    listed = _listed({key: value for key, value in settings.items() if key not in hidden})
    return f"{name} ({listed})" if listed else name


def _sentences(snapshot: Snapshot) -> Iterator[str]:
    spec, statistics = snapshot.resolved, snapshot.statistics()
    window = _WINDOWS.get(str(spec["window"])) or "the values {:g} to {:g}".format(*spec["window"])
    resized = ", and resized to {} x {} pixels".format(*spec["resize"]) if spec["resize"] else ""
    brains = spec.get("eight_bit")
    found_by = "the spec, else by case name" if brains else snapshot.info["subjects_from"]
    yield f"We used {len(snapshot.images):,} slices of {snapshot.subjects} subject(s), identified by {found_by}."
    yield (
        "Each modality's quartiles over the brain were mapped to 0.4 and 0.6 of 0..255."
        if brains
        else f"Images deeper than 8 bits were mapped from {window} to 0..255{resized}."
    )
    methods = [
        _described(each["label"], each, "label", *(["name"] if each["label"].partition(" ")[0] == each["name"] else []))
        for each in spec["methods"]
    ]
    at_most = " (for MDPSO, at most)" * any(each["name"] == "mdpso" for each in spec["methods"])
    yield f"Each was segmented into {', '.join(map(str, spec['regions']))} regions{at_most} by {', '.join(methods)}."
    if snapshot.noisy:
        noises = ", ".join(_described(each["noise"], each, "noise") for each in spec["noise"].values())
        yield f"Noise was added on a 0..1 scale, then clipped and rounded to 8 bits: {noises}."
        snr = "power ratio of the two maps" if spec["snr"] == "power_ratio" else "ratio of signal power to error power"
        value_range = "k - 1" if spec["label_encoding"] == "index" else "1"
        yield (
            "Stability compares a method's result on a noisy image with its own result on the clean one, on "
            f"{_ENCODINGS[spec['label_encoding']]}: SSIM (11 x 11 Gaussian window, sigma 1.5, K1 0.01, K2 0.03, "
            f"range L = {value_range}, border dropped), MSE, Pearson correlation, SNR (the {snr}), and Dice and "
            "Jaccard averaged over classes matched by intensity."
        )
    yield "Every result was also compared by Dice with exact multilevel Otsu on the clean image."
    if picking := spec["cartilage"]:
        bound = ", which uses the test mask and so gives upper bounds" * (picking["pick"] == "best_match")
        unused = ["profile", *["rank"] * (picking["pick"] != "rank")]
        yield (
            f"One class was taken as "
            f"{_described('the tumour' if brains else 'the cartilage', picking, *unused)}{bound}."
        )
    if "truth_hd95" in snapshot.measures:
        yield _HD95
    yield (
        f"All methods saw the same {'noisy ' * snapshot.noisy}images, in {spec['repeats']} repeat(s) derived from "
        f"seed {spec['seed']}."
    )
    if tuning := spec.get("tuning"):
        yield (
            f"Optuna's {tuning['sampler']} sampler tuned {', '.join(tuning['space'])} on {tuning['metric']} in "
            f"{tuning['trials']} trials, with {tuning['holdout']:.0%} of the subjects held out."
        )
    else:
        test = "Wilcoxon signed-rank" if statistics.test == "wilcoxon" else "t"
        yield (
            f"Methods were compared by two-sided paired {test} tests with the {statistics.unit} as the unit, "
            f"Holm-corrected over the whole table at alpha {statistics.alpha:g}."
        )
    used = {each["name"] for each in spec["methods"]} | {each["noise"] for each in spec["noise"].values()}
    departures = ["SSIM's denominator ends in a sum, where both papers print a product"] * snapshot.noisy
    departures += [text for name, text in _DEPARTURES.items() if name in used]
    if departures:
        yield f"Departures from the papers: {'; '.join(departures)}."


def _tumour_sentences(snapshot: Snapshot) -> Iterator[str]:
    spec = snapshot.resolved
    yield (
        f"We segmented the whole tumour in {len(snapshot.images):,} {spec['dimensions']}-D cases of "
        f"{snapshot.subjects} subjects."
    )
    split = (
        "split {:g}:{:g}:{:g} into training, validation and test sets".format(*spec["split"]) if spec["split"] else ""
    )
    folds = f"dealt into {min(spec['folds'], snapshot.subjects)} folds"
    yield f"Subjects were {split or folds} with seed {spec['seed']}."
    yield (
        f"Features were computed on a grid of about {spec['voxel']:g} mm, at about {spec['samples']:,} brain "
        f"voxels a training case."
    )
    learners = {key: " or ".join(_listed(each) for each in spec[key]) for key in ("forest", "boosting")}
    if "context_boosting" in spec["pipelines"]:
        yield (
            "context_boosting feeds multi-scale and left-right symmetry features to histogram gradient boosting "
            f"({learners['boosting']}), then smooths the probability, drops faint parts and fills holes."
        )
    if spec["pipelines"] != ["context_boosting"]:
        yield (
            "gabor_forest follows [D]: quartiles mapped to 0.4 and 0.6, 150 Gabor responses chosen on "
            f"each fold's training cases, local statistics, and a random forest "
            f"({learners['forest']}). Unlike [D]'s, its features are cut into 64 quantile bins, and a 2-D "
            f"slice is normalised by itself."
        )
    if "gabor_mdpso_forest" in spec["pipelines"]:
        yield f"gabor_mdpso_forest adds descriptors of MDPSO clusters ({_listed(spec['mdpso'])})."
    yield _HD95
    yield (
        "Pipelines were compared over subjects by two-sided "
        "Wilcoxon signed-rank tests and exact McNemar tests on a Dice of 0.85, each Holm-corrected."
    )


def _classification_sentences(snapshot: Snapshot) -> Iterator[str]:
    from segsweep.sweep.analysis.classification_tables import positives

    spec = snapshot.resolved
    yield (
        f"We classified {len(snapshot.images):,} images of {snapshot.subjects} subjects as "
        f"{', '.join(spec['classes'])}."
    )
    if spec["shuffle_labels"]:
        yield "As a control, the labels were shuffled."
    if any("features" in each for each in spec["classifiers"]):
        region = "found by threshold and morphology" if spec["region"] == "auto" else "the whole image"
        yield (
            f"The region of interest was a supplied mask, else {region}. Texture follows IBSI, with 32 equal bins over "
            "the region, levels from 1, distance 1, and features averaged over four directions."
        )
    yield f"The classifiers were {', '.join(_described(each['label'], each, 'label') for each in spec['classifiers'])}."
    held = _listed({key: spec[key] for key in ["training_share" if spec["training_share"] else "folds"]})
    yield (
        f"Validation ({held}; seed {spec['seed']}) kept each subject on one side, and scaling was fitted "
        f"on the training side."
    )
    yield f"{positives(spec['classes'])}, with 95% intervals from resampling subjects."


def methods_paragraph(snapshot: Snapshot) -> str:
    run = snapshot.info["runs"][-1]
    sentences = {"tumour": _tumour_sentences, "classification": _classification_sentences}.get(
        snapshot.study, _sentences
    )
    versions = ", ".join(f"{name} {run['versions'][name]}" for name in ("segsweep", "numba", "scipy"))
    return f"{' '.join(sentences(snapshot))} The software was {versions}, on {run['hardware']['processor']}."
