"""From a method's name and settings to a `Method`, with every default filled in."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

from segsweep.core.clustering import BandedOtsu, FuzzyCMeans, KMeans
from segsweep.core.encodings import Encoding
from segsweep.core.errors import InputError, unknown
from segsweep.core.filters import Steps
from segsweep.core.islands import Archipelago, Migration
from segsweep.core.mdpso import MultiSwarm
from segsweep.core.methods import CloudMethod, ConstantMethod, Lowest, Method, SearchMethod
from segsweep.core.objectives import Additive, EntropyVariance, Otsu
from segsweep.core.problem import Budget
from segsweep.core.registry import OBJECTIVES, OPTIMIZERS
from segsweep.core.settings import annotations, build, checked, reject_others, settings_of


@dataclass(frozen=True)
class Constant:
    """A control: the same stripes for every image. It is perfectly stable, and useless."""


@dataclass(frozen=True)
class Blurred:
    """A control: Otsu after a Gaussian blur of sigma 16. It is very stable, and loses all detail."""


_CONTROLS = {"constant": Constant, "blurred": Blurred}
_BLURRING = {"filter": "gaussian", "filter_strength": 16}
_BASELINES: dict[str, Any] = {"otsu_banded": BandedOtsu, "kmeans": KMeans, "fcm": FuzzyCMeans}
_ENCODING_SWITCHES = {"fuzzy": {"aggregate": False}, "centroids": {"refine": True}}
_ISLAND_SETTINGS = ("topology", "interval", "migrants", "mix")


def method_classes() -> dict[str, Any]:
    """Every method's name, with the class that documents it."""
    exact = {name: cls for name, cls in OBJECTIVES.items() if issubclass(cls, Additive)}
    return {**exact, **_BASELINES, **OPTIMIZERS, "mdpso": MultiSwarm, **_CONTROLS}


def make_method(name: str, settings: Mapping[str, Any]) -> Method:
    """Check a method's settings and fill in its defaults."""
    classes = method_classes()
    if str(name).lower() not in classes:
        raise unknown("method", name, classes, "name")
    name, own = name.lower(), {key: value for key, value in settings.items() if key not in annotations(Steps)}
    steps = build(Steps, {**(_BLURRING if name == "blurred" else {}), **settings})
    try:
        method = _make_plain(name, classes[name], own)
    except InputError as error:
        if error.setting in own and get_close_matches(str(error.setting), annotations(Steps), cutoff=0.8):
            raise unknown(f"{name} setting", error.setting, annotations(Steps), error.setting) from None
        raise
    return dataclasses.replace(method, settings=method.settings | steps.settings(), steps=steps)


def _make_plain(name: str, cls: Any, settings: Mapping[str, Any]) -> Method:
    if name in OPTIMIZERS:
        return _make_search(name, settings)
    if name == "mdpso":
        return _make_mdpso(settings)
    reject_others(name, settings, annotations(cls))
    part = build(cls, settings)
    if name in _CONTROLS:
        return Method(name, {}, Otsu()) if name == "blurred" else ConstantMethod(name, {}, Lowest())
    if name in _BASELINES:
        return Method(name, settings_of(part), Otsu(), part)
    return Method(name, settings_of(part), part)


def _make_optimizer(cls: Any, chosen: Mapping[str, Any]) -> Any:
    return build(cls, {**(cls.defaults(chosen) if hasattr(cls, "defaults") else {}), **chosen})


def _make_search(name: str, given: Mapping[str, Any]) -> SearchMethod:
    encoding = checked("encoding", given.get("encoding", "thresholds"), Encoding)
    hybrid = encoding == "centroids"
    goal = str(given.get("objective", "entropy_variance" if hybrid else "kapur")).lower()
    objective = build(OBJECTIVES.find(goal, "objective"), given)
    if isinstance(objective, EntropyVariance) and encoding == "thresholds":
        raise InputError("entropy_variance needs centroids. Add `encoding: centroids`.", "objective")
    chosen = {**({"population": 500} if hybrid else {}), **given, "encoding": encoding}
    if chosen.get("evaluations") is None and chosen.get("iterations") is None:
        chosen["iterations"] = 200 if hybrid else 100
    optimizer = _make_optimizer(OPTIMIZERS[name], chosen)
    budget = build(Budget, chosen)
    migration = build(Migration, chosen)
    switches = _ENCODING_SWITCHES.get(encoding, {})
    settings = {
        **settings_of(optimizer),
        **settings_of(objective),
        **settings_of(budget),
        **{switch: checked(switch, given.get(switch, default), bool) for switch, default in switches.items()},
        **settings_of(migration),
        "encoding": encoding,
        "objective": goal,
        "mix": checked("mix", given.get("mix", ""), str).lower().replace(" ", ""),
    }
    for needed, others in _ENCODING_SWITCHES.items():
        for switch in set(others) & set(given) - set(switches):
            raise InputError(f"{switch} needs `encoding: {needed}`.", switch)
    reject_others(name, given, {**settings, "placement": None})
    shared = {"encoding": encoding, "population": optimizer.population}
    partners = [_make_optimizer(OPTIMIZERS.find(part, "mix"), shared) for part in settings["mix"].split("+") if part]
    archipelago = Archipelago((optimizer, *partners) if migration.islands > 1 else (optimizer,), budget, migration)
    return _on_islands(SearchMethod, name, settings, objective, archipelago, given)


def _make_mdpso(given: Mapping[str, Any]) -> SearchMethod:
    swarm, migration = build(MultiSwarm, given), build(Migration, given)
    unbounded = given.get("evaluations") is None and given.get("iterations") is None
    budget = Budget(30 if swarm.authors_code else 15) if unbounded else build(Budget, given)
    settings = {**settings_of(swarm), **settings_of(budget), **settings_of(migration)}
    reject_others("mdpso", given, {**settings, "placement": None})
    return _on_islands(CloudMethod, "mdpso", settings, Lowest(), Archipelago((swarm,), budget, migration), given)


def _on_islands(
    cls: type[SearchMethod],
    name: str,
    settings: dict[str, Any],
    objective: Any,
    archipelago: Archipelago,
    given: Mapping[str, Any],
) -> SearchMethod:
    _check_islands(archipelago)
    if archipelago.migration.islands == 1:  # they do nothing there, so they must not tell cells apart
        settings = {key: value for key, value in settings.items() if key not in _ISLAND_SETTINGS}
    placement = checked("placement", given.get("placement", "auto"), Literal["auto", "local", "actors"])
    return cls(name, settings, objective, archipelago, placement=placement)


def _check_islands(archipelago: Archipelago) -> None:
    islands, migrants = archipelago.migration.islands, archipelago.migration.migrants
    population = archipelago.optimizers[0].population
    if islands > 1 and population // islands < max(4, migrants + 1):
        raise InputError(
            f"{islands} islands leave {population // islands} of a population of {population} on each, but an "
            f"island needs at least 4, and more than its {migrants} migrants. Raise population or lower islands.",
            "islands",
        )
    if (archipelago.budget.evaluations or population) < population:
        raise InputError(f"evaluations should be at least the population, {population}.", "evaluations")
