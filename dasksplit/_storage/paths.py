"""Paths on any fsspec filesystem, with the file operations that dasksplit needs."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from dasksplit._base.errors import SplitError

PathLike: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

_PROTOCOLS = re.compile(r"(?:^|(?<=::))(\w\w+)(?=://|::)")
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss"}
_ONE_CONNECTION = {"ftp", "sftp", "ssh"}
_CACHES = {"simplecache", "filecache", "blockcache", "cached"}


@dataclass(frozen=True)
class FsPath:
    """An absolute path on a filesystem."""

    fs: Any
    path: str

    @classmethod
    def of(cls, url: PathLike, storage_options: StorageOptions = None) -> FsPath:
        """Resolve a path or URL. Local symlinks are followed, so that paths can be compared."""
        if not isinstance(url, str | os.PathLike):
            raise TypeError(
                f"The path must be text, a Path or a URL, not this {type(url).__name__}."
            )
        text = os.fspath(url)
        if not text:
            raise SplitError("The path is empty. Name a file or folder.")
        protocols = _PROTOCOLS.findall(text)
        _refuse_protocols(protocols)
        if "://" not in text:
            folder, name = os.path.split(path := os.path.expanduser(text))
            # Keep the name of a symlink to a file, because its extension gives the format.
            if os.path.isfile(path):
                return cls(LocalFileSystem(), posixpath.join(_real(folder), name))
            return cls(LocalFileSystem(), _real(path))
        options = dict(storage_options or {})
        if _OBJECT_STORES.intersection(protocols[:1]):
            options["use_listings_cache"] = False  # Other processes write here too.
        try:
            fs, path = fsspec.core.url_to_fs(text, **options)
        except ImportError as error:
            raise SplitError(f"{error}. For s3:// URLs, install dasksplit[s3].") from None
        except ValueError as error:
            raise SplitError(f"Cannot open {text}: {error}.") from None
        local = isinstance(fs, LocalFileSystem)
        return cls(fs, _real(path) if local else path.rstrip("/"))

    def __str__(self) -> str:
        return self.path if self.local else str(self.fs.unstrip_protocol(self.path))

    def __truediv__(self, name: str) -> FsPath:
        return FsPath(self.fs, posixpath.join(self.path, name))

    @property
    def local(self) -> bool:
        """Whether the path is on a mounted filesystem, where renaming is atomic."""
        return isinstance(self.fs, LocalFileSystem)

    @property
    def parent(self) -> FsPath:
        """The folder that contains this path."""
        folder = posixpath.dirname(self.path)
        # On Windows "C:" is the drive's current folder, not its root.
        return FsPath(self.fs, f"{folder}/" if re.fullmatch("[A-Za-z]:", folder) else folder)

    @property
    def name(self) -> str:
        """The last part of the path."""
        return posixpath.basename(self.path)

    def holds(self, other: FsPath) -> bool:
        """Tell whether `other` is this path or lies inside it."""
        return f"{other}/".startswith(f"{str(self).rstrip('/')}/")

    def exists(self) -> bool:
        """Tell whether there is a file or folder here."""
        self.fs.invalidate_cache()
        return bool(self.fs.exists(self.path))

    def files(self, *, follow_links: bool = False) -> dict[str, dict[str, Any]]:
        """Return the details of all files below a folder, by relative path.

        A symlink to a folder counts as a file, unless `follow_links` is set.
        """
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

    def version(self) -> tuple[Any, ...]:
        """Return `version_of` the file as it is now."""
        if not self.local:
            return version_of(self.fs.info(self.path))
        found = os.stat(self.path)  # Many times quicker than fsspec, which counts for small files.
        return version_of({"size": found.st_size, "mtime": found.st_mtime})

    def open(self, mode: str) -> Any:
        """Open the file in binary mode. Local files use Arrow's own class, which avoids the GIL."""
        return pa.OSFile(self.path, mode) if self.local else self.fs.open(self.path, mode)

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        """Return the file's content, or a range of it."""
        # Pass the range by keyword, because in s3fs the second argument is a version id.
        return bytes(self.fs.cat_file(self.path, start=start, end=end))

    def write(self, content: bytes) -> None:
        """Make the file, or replace it."""
        self.fs.pipe_file(self.path, content)

    def replace(self, content: bytes) -> None:
        """Write the file atomically. An existing local file keeps its permissions."""
        if not self.local:
            self.write(content)
            return
        unfinished = self.parent / f".{uuid.uuid4().hex}.dasksplit"
        try:
            unfinished.write(content)
            if os.path.exists(self.path):
                shutil.copymode(self.path, unfinished.path)
            os.replace(unfinished.path, self.path)
        finally:
            if unfinished.exists():
                os.remove(unfinished.path)

    def forget_listings(self) -> None:
        """Clear the cached listings of all filesystems of this type.

        Dask and pandas use their own instances, which would otherwise miss the new files.
        """
        for filesystem in list(type(self.fs)._cache.values()):
            filesystem.invalidate_cache()


def _real(path: str) -> str:
    # fsspec lists with forward slashes, also on Windows.
    return os.path.realpath(path).replace(os.sep, "/")


def _refuse_protocols(protocols: list[str]) -> None:
    for name in protocols:
        if name in _ONE_CONNECTION:
            raise SplitError(
                f"{name}:// is not supported, since its one connection cannot serve many tasks. "
                "Copy the files here or to object storage, or mount the server."
            )
        if name in _CACHES:
            raise SplitError(
                f"{name}:: is not supported, since a cache hides changes to the files. "
                f"Leave {name}:: out of the URL, or copy the files here."
            )


def version_of(details: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return a file's size and its ETag or modification time, which change on a rewrite."""
    stamps = (details.get(name) for name in ("ETag", "mtime", "updated", "etag", "Last-Modified"))
    stamp = next(filter(None, stamps), None)
    # Azure puts quotes around the etag in a file's details, but not in a listing.
    return details["size"], stamp.strip('"') if stamp and stamp == details.get("etag") else stamp
