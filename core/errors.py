"""The errors that mean "fix your input", and the wording of their hints."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file or setting, the cause and the remedy.

    `setting` is the key at fault, which lets a spec point at its line.
    """

    def __init__(self, message: str, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class NotFoundError(InputError):
    """A path or pattern that matches nothing on this machine. A cluster may yet see it."""


def unknown(kind: str, name: object, choices: Iterable[str], setting: str | None = None) -> InputError:
    """The error for a name that is not among `choices`, with the nearest valid one."""
    valid = sorted(choices)
    near = get_close_matches(str(name).lower(), valid, n=1, cutoff=0.5)
    hint = f"Did you mean '{near[0]}'? " if near else ""
    listed = f"Choose from: {', '.join(valid)}." if valid else "There are none; remove it."
    return InputError(f"unknown {kind} {name!r}. {hint}{listed}", setting)
