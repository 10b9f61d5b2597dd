"""Settings are the fields of frozen dataclasses. This checks values against their annotations."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np
from annotated_types import Ge, Le
from pydantic import ConfigDict, TypeAdapter, ValidationError

from segsweep.core.errors import InputError, unknown

MAX_REGIONS = 64

Share: TypeAlias = Annotated[float, Ge(0), Le(1)]
Weight: TypeAlias = Annotated[float, Ge(0), Le(100)]
Size: TypeAlias = Annotated[int, Ge(2), Le(100_000)]
Count: TypeAlias = Annotated[int, Ge(1), Le(1_000_000)]
Regions: TypeAlias = Annotated[int, Ge(2), Le(MAX_REGIONS)]
Seed: TypeAlias = Annotated[int, Ge(0), Le(2**63 - 1)]

_T = TypeVar("_T")


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True))


def checked(name: str, value: Any, annotation: Any) -> Any:
    """`value` as the annotated type, or an error that says what `name` accepts."""
    if isinstance(value, np.generic):
        value = value.item()
    if get_origin(annotation) is Literal:
        for choice in get_args(annotation):
            if str(choice).lower() == str(value).lower():
                return choice
        raise unknown(name, value, map(str, get_args(annotation)), name)
    if isinstance(value, bool) and annotation is not bool:
        raise InputError(f"{name} cannot be {str(value).lower()}: it is not a yes-or-no setting.", name)
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "it should")
        raise InputError(f"{name} cannot be {value!r:.60}: {reason}.", name) from None


@cache
def annotations(cls: type) -> dict[str, Any]:
    """The settings of a dataclass, with their types."""
    hints = get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls)}


def build(cls: type[_T], values: Mapping[str, Any]) -> _T:
    """An instance from those of `values` that are its settings."""
    known = annotations(cast(type, cls))
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{field.name} has no default. Give it a value.")
    return cls(**{name: checked(name, values[name], kind) for name, kind in known.items() if name in values})


def reject_others(owner: str, values: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for name in values:
        if name not in known:
            raise unknown(f"{owner} setting", name, known, name)


def settings_of(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
