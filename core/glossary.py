"""Everything that a spec can name, with its settings, read from the classes themselves."""

import dataclasses
from typing import Any, Literal, NamedTuple, get_args, get_origin

from segsweep.core.classify.models import CLASSIFIERS
from segsweep.core.filters import Steps
from segsweep.core.islands import Migration
from segsweep.core.method_names import method_classes
from segsweep.core.registry import NOISES, OBJECTIVES, OPTIMIZERS, is_plugin
from segsweep.core.settings import annotations


class Term(NamedTuple):
    description: str
    settings: list[str]  # as name=default, with any other choices after it


def _term(cls: Any) -> Term:
    settings = []
    for field in dataclasses.fields(cls):
        kind, default = annotations(cls)[field.name], field.default
        others = [str(choice) for choice in get_args(kind) if choice != default] if get_origin(kind) is Literal else []
        shown = (
            "(required)"
            if default is dataclasses.MISSING
            else repr(default)
            if " " in str(default)
            else str(default).lower()
        )
        settings.append(f"{field.name}={'|'.join([shown, *others])}")
    return Term("(plug-in) " * is_plugin(cls) + cls.__doc__, settings)


def glossary() -> dict[str, dict[str, Term]]:
    methods = {name: _term(cls) for name, cls in method_classes().items()}
    islands = _term(Migration)
    shared = {
        "budget": Term("A search stops at whichever limit comes first.", ["iterations=100", "evaluations=none"]),
        "encoding": Term(
            "What a candidate is. `fuzzy` takes `aggregate`, a 3x3 median of the memberships. `centroids` is [A]'s "
            "hybrid: it brings [A]'s defaults (500 x 200, entropy_variance), and `refine` runs K-means from its best.",
            ["encoding=thresholds|fuzzy|centroids", "objective=kapur", "aggregate=false", "refine=true"],
        ),
        "islands": Term(
            f"{islands.description} `mix`, as in ga+abc, names optimisers that take turns on the islands.",
            [*islands.settings, "mix=none", "placement=auto|local|actors"],
        ),
    }
    return {
        "Methods without search": {name: term for name, term in methods.items() if name not in (*OPTIMIZERS, "mdpso")},
        "Optimisers": {name: methods[name] for name in (*OPTIMIZERS, "mdpso")},
        "Settings of every optimiser": shared,
        "Settings of every method": {"spatial steps": _term(Steps)},
        "Objectives": {name: _term(cls) for name, cls in OBJECTIVES.items()},
        "Classifiers": {name: _term(cls) for name, cls in CLASSIFIERS.items()},
        "Noises": {name: _term(cls) for name, cls in NOISES.items()},
    }
