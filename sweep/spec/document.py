"""A YAML document that remembers where each value stood, so that errors can name the line."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import numpy as np
import yaml

from segsweep.core.errors import InputError
from segsweep.core.settings import annotations, build, checked, reject_others
from segsweep.core.text import NOT_TEXT, decoded

if TYPE_CHECKING:
    from segsweep.sweep.service.upload import Upload

MAX_BYTES = 2**20
MAX_VALUES = 100_000
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]{0,30})")
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}

Place: TypeAlias = tuple[str | int, ...]
_T = TypeVar("_T")


class SpecError(InputError):
    """An `InputError` that names its place in the spec already."""


class _TooMany(Exception):
    pass


class _Composer(yaml.SafeLoader):
    """It stops at the limit, since PyYAML takes many seconds over a megabyte of values."""

    values = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        self.values += index is not None  # a key has none
        if self.values > MAX_VALUES:
            raise _TooMany
        return super().compose_node(parent, index)


def _plain_spaces(text: str) -> str:
    """With spaces for no-break spaces, and for tabs that do not indent: only there is their width in doubt."""
    lines = []
    for line in re.split(r"\r\n?|\n", text.replace("\xa0", " ")):
        rest = line.lstrip(" \t")
        indent = line.removesuffix(rest) if rest[:1] not in ("", "#") else ""
        lines.append(indent + rest.replace("\t", " "))
    return "\n".join(lines)


class Document:
    """`base` is the folder that the spec's paths are relative to."""

    def __init__(self, values: Mapping[str, Any], base: Path, name: str = "spec") -> None:
        self.values, self.base, self.name = dict(values), base, name
        self._lines: dict[Place, int] = {}
        # What a job brought with it, in place of the files that the spec names.
        self.submitted = False
        self.upload: Upload | None = None
        self.plugin_files: dict[str, Path] = {}

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                return cls.parse(file.read(MAX_BYTES + 1), path.absolute().parent, path.name)
        except OSError as error:
            raise SpecError(f"cannot read the spec {path}: {error.strerror}. `segsweep init` prints one.") from None

    @classmethod
    def parse(cls, text: str | bytes, base: Path, name: str = "spec") -> "Document":
        document = cls({}, base, name)
        if len(text) > MAX_BYTES:
            raise SpecError(f"{name} is past the limit of 1 MiB. List many images in a CSV manifest.")
        try:
            root = yaml.compose(_plain_spaces(text if isinstance(text, str) else decoded(text)), _Composer)
            values = root and document._convert(root, ())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = "Indent with spaces, put one after a colon, close brackets, and quote text that holds * : or #"
            raise SpecError(f"{name}, line {line}: not valid YAML ({error.problem}). {hint}.") from None
        except yaml.YAMLError:
            raise SpecError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
        except _TooMany:
            raise SpecError(f"{name} expands to over {MAX_VALUES:,} values. Use ranges or fewer aliases.") from None
        except RecursionError:
            raise SpecError(f"{name} is nested too deeply, or an alias contains itself.") from None
        if not isinstance(values, dict):
            raise SpecError(f"{name} should hold settings such as `images: scans/`. `segsweep init` prints a spec.")
        document.values = values
        return document

    def _convert(self, node: yaml.Node, place: Place) -> Any:
        self._lines.setdefault(place, node.start_mark.line + 1)
        if len(self._lines) > MAX_VALUES:
            raise _TooMany
        if isinstance(node, yaml.ScalarNode):
            if NOT_TEXT in node.value:
                raise SpecError(f"{self.name}, line {self._lines[place]}: this is not UTF-8 text. Save it as UTF-8.")
            return node.value if node.style else plain_value(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*place, index)) for index, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, line = (
                str(key_node.value if key_node.id == "scalar" else "?").lower(),
                key_node.start_mark.line + 1,
            )
            if key in mapping:
                first = self._lines[(*place, key)]
                raise SpecError(f"{self.name}, line {line}: '{key}' is also set on line {first}. Keep one.")
            self._lines[(*place, key)] = line
            mapping[key] = self._convert(value_node, (*place, key))
        for merged in as_list(mapping.pop("<<", [])):
            with self.at(*place):
                mapping = {**as_mapping("<<", merged), **mapping}
        return mapping

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Give any `InputError` raised inside the line of this place, or of the setting it names there."""
        try:
            yield
        except SpecError:
            raise
        except InputError as error:
            nearest = (*place, error.setting or "")
            while nearest and nearest not in self._lines:
                nearest = nearest[:-1]
            line = f", line {self._lines[nearest]}" if nearest else ""
            raise SpecError(f"{self.name}{line}: {error}", error.setting) from None

    def allow(self, keys: Collection[str]) -> None:
        with self.at():
            reject_others("spec", self.values, dict.fromkeys(keys))

    def get(self, key: str, annotation: Any, default: Any = None) -> Any:
        with self.at(key):
            return default if self.values.get(key) is None else checked(key, self.values[key], annotation)

    def texts(self, key: str) -> list[str]:
        with self.at(key):
            values = as_list(self.values.get(key))
            return [checked(key, str(value) if isinstance(value, Path) else value, str) for value in values]

    def section(self, key: str, cls: type[_T]) -> _T:
        """The mapping under `key` as a settings dataclass."""
        with self.at(key):
            values = as_mapping(key, self.values.get(key))
            reject_others(key, values, annotations(cast(type, cls)))
            return build(cls, values)


def plain_value(text: str) -> Any:
    """YAML 1.2's reading: 1e-2 is a number, while `no`, 010 and dates stay text."""
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def as_mapping(name: str, value: Any) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{name} cannot be {value!r:.60}: it should hold settings, as in {{key: value}}.", name)
    return dict(value or {})


def axis(name: str, value: Any) -> list[Any]:
    """The values of a setting: one, a list, or a range {from, to, and steps or step}, ends included."""
    if isinstance(value, Mapping):
        return _range(name, value)
    if value is None or not (values := as_list(value)):
        if value is not None:
            raise InputError(f"{name} is an empty list. Give it a value, or remove it.", name)
        return [None]
    found: list[Any] = []
    for item in values:
        found += _range(name, item) if isinstance(item, Mapping) else [item]
        if len(found) > MAX_VALUES:
            raise InputError(f"{name} is past the limit of {MAX_VALUES:,} values. Use fewer.", name)
    return found


def _range(name: str, value: Mapping[str, Any]) -> list[float]:
    try:
        reject_others("range", value, dict.fromkeys(("from", "to", "steps", "step")))
        if not {"from", "to"} <= set(value) or {"steps", "step"} <= set(value):
            raise InputError("write a range as {from: 0.01, to: 0.2, steps: 20}, or with step in place of steps.")
        start, stop = checked("from", value["from"], float), checked("to", value["to"], float)
        if "steps" in value:
            steps = checked("steps", value["steps"], int)
            step = (stop - start) / max(steps - 1, 1)
        else:
            step = checked("step", value.get("step", 1), float)
            if "step" not in value and (start % 1 or stop % 1):
                raise InputError("say how many values the range has, as in `steps: 20`.")
            steps = math.floor(min(abs((stop - start) / step), 1e9) + 1e-9) + 1 if step else 0
            step = math.copysign(step, stop - start)
        if not 1 <= steps <= MAX_VALUES:
            raise InputError(f"a range should have 1 to {MAX_VALUES:,} values, not {steps:,}.")
    except InputError as error:
        raise InputError(f"{name}: {error}", name) from None
    # Rounded, so that a level in a range and the same level in a list are one cell.
    values = [float(f"{round(start + step * index, 14):.12g}") for index in range(steps)]
    return [int(value) for value in values] if all(value.is_integer() for value in values) else values
