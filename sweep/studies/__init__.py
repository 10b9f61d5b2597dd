"""The kinds of study. Each is a `session.Study`, so the controller never asks which one it runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from segsweep.sweep.session import Study
    from segsweep.sweep.spec.document import Document


def load_study(document: "Document") -> "Study":
    """Check a spec, and find its scans."""
    name = document.get("study", Literal["robustness", "timing", "tuning", "tumour", "classification"], "robustness")
    study: Study = getattr(import_module(f"{__name__}.{name}"), name.capitalize())(document)
    return study
