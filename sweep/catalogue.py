"""The survey of a sweep's scans, kept in its result folder for as long as no file changes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from segsweep.core.images.discovery import Listing, Source
from segsweep.core.images.loaders import Files
from segsweep.core.images.loading import Preparation
from segsweep.core.images.survey import Catalogue, Entry, Failure, Findings, catalogue_of, examine
from segsweep.core.keys import key_of
from segsweep.core.locations import stamp
from segsweep.sweep.store.folder import Folder

_FILE = "plan/survey.json"
_READERS_VERSION = 2  # raise it when a file's pixels may come out differently


def to_json(catalogue: Catalogue, listing: Listing) -> dict[str, Any]:
    places = {source: at for at, source in enumerate(listing.sources)}
    return {
        **catalogue._asdict(),
        "entries": [(*entry[:2], places[entry.source], *entry[3:]) for entry in catalogue.entries],
    }


def from_json(kept: dict[str, Any], listing: Listing) -> Catalogue:
    entries = [Entry(name, subject, listing.sources[at], *rest) for name, subject, at, *rest in kept["entries"]]
    return Catalogue(entries, [Failure(*failure) for failure in kept["failures"]], kept["subjects_from"])


class Survey:
    def __init__(self, listing: Listing, preparation: Preparation) -> None:
        self._listing, self._preparation = listing, preparation
        self.loader = Files.of(listing.sources, preparation)
        files = [(s.name, s.subject, [(str(path), stamp(path)) for path in s.files]) for s in listing.sources]
        self._fingerprint = key_of(_READERS_VERSION, repr(preparation), files, listing.strays)

    def recall(self, folder: Folder) -> Catalogue | None:
        kept = folder.read_json(_FILE)
        if not kept or kept["fingerprint"] != self._fingerprint:
            return None
        catalogue = from_json(kept, self._listing)
        # A missing decoder may have been installed since.
        names = {failure.image for failure in catalogue.failures if failure.kind == "failed"}
        retried = self.here([source for source in self._listing.sources if source.name in names])
        return None if any(findings.entries for findings in retried) else catalogue

    def remember(self, folder: Folder, catalogue: Catalogue) -> None:
        folder.write_json(_FILE, {**to_json(catalogue, self._listing), "fingerprint": self._fingerprint})

    def here(self, sources: Sequence[Source]) -> Iterable[Findings]:
        return (examine(source, self.loader) for source in sources)

    def check_any(self) -> None:
        """Raise unless some scan is usable. It reads no further than the first that is."""
        if not any(findings.entries for findings in self.here(self._listing.sources)):
            self.take(self.here)

    def take(self, through: Callable[[Sequence[Source]], Iterable[Findings]]) -> Catalogue:
        return catalogue_of(self._listing, through(self._listing.sources), self._preparation)
