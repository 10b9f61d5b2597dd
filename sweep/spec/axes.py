"""The noise and method axes of a sweep, expanded from a spec."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from segsweep.core.errors import InputError
from segsweep.core.keys import canonical, key_of
from segsweep.core.method_names import make_method
from segsweep.core.methods import Method
from segsweep.core.noises import make_noise
from segsweep.core.registry import NOISES, version_of
from segsweep.core.settings import checked, settings_of
from segsweep.sweep.spec.document import Document, as_list, as_mapping, axis

MAX_ARMS = 10_000
MAX_CONDITIONS = 200_000


@dataclass(frozen=True, eq=False)
class Condition:
    """One way to degrade an image. `model` is None for the clean image."""

    noise: str
    model: Any
    repeat: int
    key: int
    series: str = "none"  # the curve that it lies on
    parameter: str = ""  # the setting that is swept along that curve
    level: float = 0.0

    @property
    def setting(self) -> str:
        return canonical(settings_of(self.model) if self.model else {})


@dataclass(frozen=True, eq=False)
class Arm:
    """A method at one setting. `name` adds to its `label` whatever tells it from others with that label."""

    method: Method
    label: str
    name: str
    key: int


def clean_condition(seed: int, repeat: int) -> Condition:
    return Condition("none", None, repeat, key_of(seed, "none", repeat))


def combinations(settings: Mapping[str, Any], limit: int) -> Iterator[dict[str, Any]]:
    """`limit` is how many there is still room for."""
    axes, count = {}, 1
    for name, value in settings.items():
        axes[name] = axis(name, value)
        if (count := count * len(axes[name])) > limit:
            break
    if count > limit:
        raise InputError(
            f"these lists make {count:,} or more combinations, and the limit leaves room for {limit:,}. "
            "Shorten them, or use `study: tuning`."
        )
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def read_conditions(document: Document, seed: int, repeats: int) -> list[Condition]:
    """The clean image and every noise level, each `repeats` times."""
    section = document.values.get("noise")
    with document.at("noise"):
        noises: dict[str, Any] = {}
        for item in as_list(section):
            for name, value in ({item: None} if isinstance(item, str) else as_mapping("noise", item)).items():
                noises[name] = (
                    [*(as_list(noises[name]) or [None]), *(as_list(value) or [None])] if name in noises else value
                )
    conditions = [clean_condition(seed, repeat) for repeat in range(repeats)]
    curves_of: dict[int, str] = {}
    room = MAX_CONDITIONS // repeats - 1  # for noise levels
    for name, value in noises.items():
        if name.lower() == "none":
            continue
        with document.at("noise"):
            NOISES.find(name, name)
        curves = []
        for index, entry in enumerate(as_list(value) or [None]):
            with document.at("noise", name, *([index] if isinstance(value, list) else [])):
                more = _curves(name.lower(), as_mapping(name, entry), room)
            curves += more
            room -= sum(len(models) for _, _, models in more)
        for parameter, fixed, models in curves:
            held = "".join(f", {key} {value}" for key, value in fixed.items())
            series = name.lower() if len(curves) == 1 else f"{name.lower()} by {parameter}{held}"
            for model, repeat in itertools.product(models, range(repeats)):
                key = key_of(seed, name.lower(), settings_of(model), version_of(model), repeat)
                level = float(getattr(model, parameter)) if parameter else 0.0
                if curves_of.setdefault(key, series) != series:  # a point on two curves is a cell of each
                    key = key_of(key, series)
                conditions.append(Condition(name.lower(), model, repeat, key, series, parameter, level))
    return list({condition.key: condition for condition in conditions}.values())


def _curves(name: str, given: dict[str, Any], limit: int) -> list[tuple[str, dict[str, Any], list[Any]]]:
    """One curve for each combination of the settings that are not its level."""
    models = [make_noise(name, settings) for settings in combinations(given, limit)]
    numeric = [key for key in (*given, *settings_of(models[0])) if isinstance(getattr(models[0], key), int | float)]
    parameter = max(numeric, key=lambda key: len({getattr(model, key) for model in models}), default="")
    curves: dict[str, tuple[str, dict[str, Any], list[Any]]] = {}
    for model in models:
        fixed = {key: value for key, value in settings_of(model).items() if key != parameter}
        curves.setdefault(canonical(fixed), (parameter, fixed, []))[2].append(model)
    return list(curves.values())


def method_entry(entry: Any) -> tuple[str, str | None, dict[str, Any]]:
    """The name, label and other settings of one item under `methods`."""
    settings = {"name": entry} if isinstance(entry, str) else as_mapping("a method", entry)
    if "name" not in settings:
        raise InputError("a method needs a name, as in {name: pso, population: 50}.")
    name, label = checked("name", settings.pop("name"), str), settings.pop("label", None)
    return name, None if label is None else checked("label", label, str), settings


def read_arms(document: Document) -> list[Arm]:
    entries = as_list(document.values.get("methods"))
    if not entries:
        with document.at("methods"):
            raise InputError("no methods are listed. Add, for example, `methods: [otsu, pso]`.")
    found: list[tuple[Arm, Sequence[str]]] = []
    labels: dict[int, list[str]] = {}
    room = MAX_ARMS
    for index, entry in enumerate(entries):
        with document.at("methods", index):
            name, label, given = method_entry(entry)
            if len(as_list(given.get("placement"))) > 1:
                raise InputError(
                    "placements give equal cells. To time both, list the method twice, with two labels.", "placement"
                )
            for settings in combinations(given, room):
                method, room = make_method(name, settings), room - 1
                shown, seen = label or method.name, labels.setdefault(method.key, [])
                if shown not in seen:
                    # Equal settings under a second label, as when placements are compared, are cells of their own.
                    key = key_of(method.key, shown) if seen else method.key
                    found.append((Arm(method, shown, shown, key), list(given)))
                    seen.append(shown)
    return _told_apart(found)


def _told_apart(found: list[tuple[Arm, Sequence[str]]]) -> list[Arm]:
    values: dict[tuple[str, str], set[str]] = {}
    keys = {key for _, given in found for key in ("name", *given)}
    for arm, _ in found:
        for key in keys:
            values.setdefault((arm.label, key), set()).add(
                str({"name": arm.method.name, **arm.method.settings}.get(key))
            )
    arms = []
    for arm, given in found:
        parts = [arm.method.name] if len(values[arm.label, "name"]) > 1 else []
        shown = [key for key in given if key in arm.method.settings and len(values[arm.label, key]) > 1]
        parts += [f"{key} {str(arm.method.settings[key]).lower()}" for key in shown]
        arms.append(replace(arm, name=f"{arm.label} ({', '.join(parts)})") if parts else arm)
    return arms
