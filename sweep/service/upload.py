"""Sending a cluster what it cannot see. Of a scan, only the prepared pixels, mask and spacing leave this machine."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from segsweep.core.errors import InputError
from segsweep.core.images.discovery import Listing, Source
from segsweep.core.images.loaders import Loader, Uploads, packed, upload_name
from segsweep.core.images.survey import Catalogue, Entry
from segsweep.core.locations import as_uri, from_uri
from segsweep.sweep.catalogue import from_json, to_json

if TYPE_CHECKING:
    from segsweep.cluster.jobs import Head

_SHARD_BYTES, LARGEST_FILE = 80 * 2**20, 99 * 2**20  # Ray takes 100 MiB a package


class Upload(NamedTuple):
    """The scans of a job, as its client found them."""

    listing: Listing
    catalogue: Catalogue
    folder: str  # on the head

    @property
    def loader(self) -> Loader:
        return Uploads(Path(self.folder), self.catalogue.entries)

    def to_json(self) -> dict[str, Any]:
        sources = [
            (as_uri(s.path), s.name, s.subject, s.mask and as_uri(s.mask), [*map(as_uri, s.channels)], s.label)
            for s in self.listing.sources
        ]
        return {
            "listing": [sources, self.listing.passed_over],
            "catalogue": to_json(self.catalogue, self.listing),
            "folder": self.folder,
        }

    @classmethod
    def from_json(cls, kept: dict[str, Any]) -> "Upload":
        sources, passed_over = kept["listing"]
        listing = Listing(
            [
                Source(from_uri(uri), name, subject, mask and from_uri(mask), tuple(map(from_uri, more)), label)
                for uri, name, subject, mask, more, label in sources
            ],
            passed_over,
        )
        return cls(listing, from_json(kept["catalogue"], listing), kept["folder"])


def send_files(head: "Head", folder: str, files: Iterable[tuple[str, bytes]]) -> None:
    """They arrive in this order, each whole or not at all."""
    shard: dict[str, bytes] = {}
    size = 0
    for name, data in files:
        if shard and size + len(data) > _SHARD_BYTES:
            head.ask("receive", shard, folder=folder, names=list(shard))
            shard, size = {}, 0
        shard[name], size = data, size + len(data) + 200
    if shard:
        head.ask("receive", shard, folder=folder, names=list(shard))


def send_images(head: "Head", upload: Upload, load: Loader, say: Callable[[str], None]) -> None:
    """Only those that the head does not have from an earlier job."""
    entries = upload.catalogue.entries
    lacking = set(head.ask("missing", folder=upload.folder, names=[upload_name(entry) for entry in entries]))
    say(f"Uploading the pixels of {len(lacking):,} image(s); the head has {len(entries) - len(lacking):,} already.")
    send_files(head, upload.folder, _packed([entry for entry in entries if upload_name(entry) in lacking], load))


def _packed(entries: list[Entry], load: Loader) -> Iterator[tuple[str, bytes]]:
    for source, its_entries in groupby(entries, lambda entry: entry.source):
        images = load(source).images
        for entry in its_entries:
            if not entry.matches(images.get(entry.number)):
                raise OSError(f"{source.name} changed during the upload. Submit again.")
            if len(data := packed(images[entry.number])) > LARGEST_FILE:
                raise InputError(
                    f"{entry.name} takes {len(data) / 2**20:.0f} MiB, and Ray uploads at most 100. Make it smaller, or "
                    "put the scans on S3 or on a disk that the cluster sees."
                )
            yield upload_name(entry), data
