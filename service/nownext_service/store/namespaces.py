"""Namespaces, which keep several shops apart in one Redis, one folder or one bucket.

A namespace is applied once, to the store's URL and to each folder. All other code sees a store and folders of its own.
"""

import re
from pathlib import Path, PurePath
from typing import TypeVar

from nownext_core.errors import NownextError, quoted
from nownext_core.util.urls import Location

Folder = TypeVar("Folder", Path, Location)

MARK = "@"  # Before a namespace's name. No bundle's or journal's name can begin with it.
SQLITE = "sqlite:///"
_NAME = r"[a-z0-9][a-z0-9._-]{0,63}"  # Lower case, because some disks do not tell the cases apart.


def require_namespace(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise NownextError(
            f"--namespace {quoted(name)} must be a name such as de or shop-2: up to 64 lower-case letters, digits, "
            "'.', '_' and '-'."
        )


def store_in(namespace: str | None, url: str) -> str:
    """Return the URL of a namespace's store. In SQLite, that is a file of its own."""
    if split_namespace(url)[1]:
        raise NownextError("--store does not name a namespace. Pass --namespace.")
    if namespace is None:
        return url
    if not url.startswith(SQLITE):
        return f"{url}#{MARK}{namespace}"
    path = PurePath(url.removeprefix(SQLITE))
    if not path.name or path.stem.endswith(MARK + namespace):
        return url
    return f"{SQLITE}{path.with_stem(path.stem + MARK + namespace)}"


def split_namespace(url: str) -> tuple[str, str | None]:
    """Return the Redis URL and the namespace that `store_in` has joined."""
    found = re.fullmatch(f"(.*)#{MARK}({_NAME})", url)
    return (found[1], found[2]) if found else (url, None)


def folder_in(namespace: str | None, folder: Folder) -> Folder:
    """Return a namespace's part of a folder, unless the folder is in that part already."""
    if namespace is None or MARK + namespace in PurePath(str(folder)).parts:
        return folder
    return folder / (MARK + namespace)
