"""Files in object storage, or anywhere else that fsspec reaches."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from nownext_core.errors import NownextError
from nownext_core.util.folders import naming_a_full_disk

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
_PASSWORD = re.compile(r"://[^/@]*:(?!\d+/)[^@]*@")
_QUICK_SECONDS = 10  # For one small request. The libraries' own retries can take minutes.
_CAUSES = {
    "PermissionError": "access was refused. Check the credentials, and what they may do",
    **dict.fromkeys(
        ("NoCredentialsError", "PartialCredentialsError"),
        "credentials are missing. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    ),
    "FileNotFoundError": "there is no such file or bucket",
    **dict.fromkeys(("EndpointConnectionError", "FSTimeoutError"), "the storage does not answer"),
}


class StorageError(NownextError):
    """The storage did not do what was asked. That says nothing about the files in it."""


@dataclass(frozen=True, repr=False)
class Url:
    """The few parts of Path that we use, for a URL. No listing is cached, and no message shows a secret."""

    text: str

    def __str__(self) -> str:
        if not self.is_web:
            return self.text
        return re.sub(r"^(https?://)[^/]*@", r"\1", self.text.partition("?")[0])  # A token, or a signed link's key.

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self.text.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(str(self)).suffix

    @property
    def is_web(self) -> bool:
        """A log or an item file at such a URL is read without fsspec."""
        return self.text.startswith(("http://", "https://"))

    def require_library(self) -> None:
        import fsspec

        scheme = self.text.partition("://")[0]
        try:
            fsspec.get_filesystem_class(scheme)
        except ValueError:
            raise NownextError(f"{self}: {scheme}:// is not a kind of URL that fsspec knows.") from None
        except ImportError as error:
            if isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "s3fs":
                raise error.__cause__ from None
            raise NownextError(f"{self} needs another package. {error}.") from None

    def read_small(self) -> bytes | None:
        """None if there is no such file."""
        with self._opened("read") as (system, path), suppress(FileNotFoundError):
            return bytes(system.cat_file(path, **_quickly(system)))
        return None

    def write_small(self, content: bytes) -> None:
        with self._opened("write") as (system, path):
            _make_parent(system, path)
            system.pipe_file(path, content, **_quickly(system))

    def read_each(self, names: Sequence[str]) -> dict[str, bytes]:
        """Those of these small files under it that can be read, all at once."""
        with self._opened("read") as (system, path):
            paths, whole = [f"{path.rstrip('/')}/{name}" for name in names], [None] * len(names)
            found = system.cat_ranges(paths, whole, whole, on_error="return", **_quickly(system)) if names else []
        return {name: content for name, content in zip(names, found, strict=True) if isinstance(content, bytes)}

    def names(self) -> list[str]:
        """Of the files and folders directly in it. In object storage, an empty folder does not exist."""
        with self._opened("list") as (system, path), suppress(FileNotFoundError):
            found = {child.rstrip("/") for child in system.ls(path, detail=False, **_quickly(system))}
            return sorted(PurePosixPath(child).name for child in found - {path.rstrip("/")})
        return []

    def files(self) -> dict["Url", int]:
        """The file itself, or all under the folder, or the glob's matches; with their sizes."""
        with self._opened("read") as (system, path):
            try:
                own = system.info(path)
            except FileNotFoundError:
                found = system.glob(path, detail=True) if re.search(r"[*?\[]", str(self)) else {}
            else:
                if own["type"] == "file" and not self.text.endswith("/"):
                    return {self: own["size"] or 0}
                found = system.find(path, detail=True)
        start = self.text.rstrip("/").removesuffix(path.rstrip("/"))
        files = {key: facts for key, facts in found.items() if facts["type"] == "file" and not key.endswith("/")}
        return {Url(start + key): files[key]["size"] or 0 for key in sorted(files)}

    def sizes(self) -> dict[str, int]:
        """Return the size of each file under the folder, by its path from there."""
        with self._opened("list") as (system, path), suppress(FileNotFoundError):
            found = system.find(path, detail=True, **_quickly(system))
            return {key.removeprefix(f"{path.rstrip('/')}/"): facts["size"] or 0 for key, facts in found.items()}
        return {}

    def filesystem(self) -> Any:
        """Return its fsspec file system, for a library that reads parts of files."""
        with self._opened("read") as (system, _):
            return system

    def download(self, target: Path) -> None:
        with self._opened("read") as (system, path), naming_a_full_disk(target):
            system.get_file(path, str(target))

    def upload(self, file: Path) -> None:
        with self._opened("write") as (system, path):
            _make_parent(system, path)
            system.put_file(str(file), path)

    def remove(self) -> None:
        """A file, or a folder with all in it."""
        with self._opened("remove") as (system, path), suppress(FileNotFoundError):
            system.rm(path, recursive=True)

    @contextmanager
    def _opened(self, action: str) -> Iterator[tuple[Any, str]]:
        """A library's own message is not shown, because it can quote a header with the credentials."""
        import fsspec

        self.require_library()
        try:
            system, path = fsspec.url_to_fs(self.text)
            system.invalidate_cache()
            yield system, path
        except NownextError:
            raise
        except Exception as error:
            raise StorageError(f"Cannot {action} {self}: {_cause(error)}.") from None


Location = Path | Url


def is_url(text: str | os.PathLike[str]) -> bool:
    return isinstance(text, str) and bool(_SCHEME.match(text))


def location(text: str | os.PathLike[str]) -> Location:
    """What a user means by this text."""
    if not is_url(text):
        return Path(os.path.expanduser(text))  # noqa: PTH111  Path's own raises for a file named ~draft.csv.
    if _PASSWORD.search(str(text)):
        raise NownextError("A URL must not hold a password. Give it in the environment, or in fsspec's configuration.")
    url = Url(str(text))
    if not url.is_web:
        url.require_library()
    return url


def _cause(error: Exception) -> str:
    kind, number = type(error).__name__, getattr(error, "errno", None)
    cause = _CAUSES.get(kind) or (os.strerror(number) if isinstance(number, int) else f"it failed with {kind}")
    reply = getattr(error.__cause__, "response", None)
    return f"{cause} (S3 said {reply['Error'].get('Code')})" if isinstance(reply, dict) and "Error" in reply else cause


def _make_parent(system: Any, path: str) -> None:
    if {"file", "sftp"} & {*system.protocol}:  # These have real folders. In S3 this would make a bucket.
        system.makedirs(system._parent(path), exist_ok=True)


def _quickly(system: Any) -> dict[str, float]:
    return {"timeout": _QUICK_SECONDS} if system.async_impl else {}
