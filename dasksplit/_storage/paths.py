"""Places on any fsspec filesystem."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from dasksplit._base.errors import SplitError

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None


@dataclass(frozen=True)
class FsPath:
    """An absolute path on a filesystem."""

    fs: Any
    path: str

    @classmethod
    def of(cls, url: PathLike, storage_options: StorageOptions = None) -> FsPath:
        """Resolve a path or URL. Local links are followed, so that places can be compared."""
        text = os.fspath(url)
        if not text:
            raise SplitError("The path is empty. Name a file or folder.")
        if "://" not in text:
            folder, name = os.path.split(path := os.path.expanduser(text))
            if os.path.isfile(path):  # A link's own name says what format the file has.
                return cls(LocalFileSystem(), os.path.join(os.path.realpath(folder), name))
            return cls(LocalFileSystem(), os.path.realpath(path))
        options = dict(storage_options or {})
        if text.startswith(("s3://", "s3a://")):
            options["use_listings_cache"] = False  # Other processes write here too.
        try:
            fs, path = fsspec.core.url_to_fs(text, **options)
        except ImportError as error:
            raise SplitError(f"{error}. For s3:// URLs, install dasksplit[s3].") from None
        except ValueError as error:
            raise SplitError(f"Cannot open {text}: {error}.") from None
        local = isinstance(fs, LocalFileSystem)
        return cls(fs, os.path.realpath(path) if local else path.rstrip("/"))

    def __str__(self) -> str:
        return self.path if self.local else str(self.fs.unstrip_protocol(self.path))

    def __truediv__(self, name: str) -> FsPath:
        return FsPath(self.fs, posixpath.join(self.path, name))

    @property
    def local(self) -> bool:
        """Whether the place is on a mounted filesystem, where renaming is atomic."""
        return isinstance(self.fs, LocalFileSystem)

    @property
    def parent(self) -> FsPath:
        """The folder that holds this place."""
        return FsPath(self.fs, posixpath.dirname(self.path))

    @property
    def name(self) -> str:
        """The last part of the path."""
        return posixpath.basename(self.path)

    def holds(self, other: FsPath) -> bool:
        """Tell whether `other` is this place or lies inside it."""
        return f"{other}/".startswith(f"{str(self).rstrip('/')}/")

    def exists(self) -> bool:
        """Tell whether there is a file or folder here."""
        self.fs.invalidate_cache()
        return bool(self.fs.exists(self.path))

    def files(self, *, follow_links: bool = False) -> dict[str, dict[str, Any]]:
        """List all files below a folder, by relative path. A link to a folder counts as a file."""
        self.fs.invalidate_cache()
        found = {}
        for path, details in self.fs.find(self.path, detail=True).items():
            name = path[len(self.path) :].lstrip("/")
            if follow_links and details.get("islink") and os.path.isdir(path):
                below = (self / name).files(follow_links=True)
                found.update({f"{name}/{inner}": info for inner, info in below.items()})
            elif name and not name.endswith("/"):
                found[name] = details
        return found

    def open(self, mode: str) -> Any:
        """Open the file for bytes. Arrow's own local files spare it the interpreter lock."""
        return pa.OSFile(self.path, mode) if self.local else self.fs.open(self.path, mode)

    def read(self) -> bytes:
        """Return the file's content."""
        return bytes(self.fs.cat_file(self.path))

    def write(self, content: bytes) -> None:
        """Make the file, or replace it."""
        self.fs.pipe_file(self.path, content)


def version_of(details: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return what changes when a file is rewritten."""
    return details["size"], details.get("ETag") or details.get("mtime") or details.get("updated")
