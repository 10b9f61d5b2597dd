"""The survey of a sweep's scans, kept in its result folder for as long as no file changes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from segsweep.core.images.discovery import Listing, Source
from segsweep.core.images.loading import Preparation, load_source
from segsweep.core.images.survey import Catalogue, Entry, Failure, Findings, catalogue_of, examine
from segsweep.core.keys import key_of
from segsweep.sweep.store.folder import Folder

_FILE = "plan/survey.json"
_READERS_VERSION = 1  # raise it when a file's pixels may come out differently


def _stamp(path: Path | None) -> object:
    with suppress(OSError):
        return path and (str(path), (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return None


class Survey:
    def __init__(self, listing: Listing, preparation: Preparation) -> None:
        self._listing, self._preparation = listing, preparation
        files = [(source.name, source.subject, _stamp(source.path), _stamp(source.mask)) for source in listing.sources]
        self._fingerprint = key_of(_READERS_VERSION, repr(preparation), files)

    def recall(self, folder: Folder) -> Catalogue | None:
        kept = folder.read_json(_FILE)
        if not kept or kept["fingerprint"] != self._fingerprint:
            return None
        entries = [
            Entry(name, subject, self._listing.sources[at], *rest) for name, subject, at, *rest in kept["entries"]
        ]
        failures = [Failure(*failure) for failure in kept["failures"]]
        # A missing decoder may have been installed since.
        names = {failure.image for failure in failures if failure.kind == "failed"}
        retried = self.here([source for source in self._listing.sources if source.name in names])
        return (
            None
            if any(findings.entries for findings in retried)
            else Catalogue(entries, failures, kept["subjects_from"])
        )

    def remember(self, folder: Folder, catalogue: Catalogue) -> None:
        places = {source: at for at, source in enumerate(self._listing.sources)}
        entries = [(*entry[:2], places[entry.source], *entry[3:]) for entry in catalogue.entries]
        folder.write_json(_FILE, {**catalogue._asdict(), "fingerprint": self._fingerprint, "entries": entries})

    def here(self, sources: Sequence[Source]) -> Iterable[Findings]:
        return (examine(source, partial(load_source, preparation=self._preparation)) for source in sources)

    def check_any(self) -> None:
        """Raise unless some scan is usable. It reads no further than the first that is."""
        if not any(findings.entries for findings in self.here(self._listing.sources)):
            self.take(self.here)

    def take(self, through: Callable[[Sequence[Source]], Iterable[Findings]]) -> Catalogue:
        return catalogue_of(self._listing, through(self._listing.sources), self._preparation)
