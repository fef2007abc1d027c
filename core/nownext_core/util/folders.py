"""Writing files and folders so that they are either whole or absent."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nownext_core.errors import NownextError

NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))


def require_local(target: Path) -> None:
    """Path has made one slash of a URL's two."""
    if re.match(r"[A-Za-z][A-Za-z0-9+]+:/", target.as_posix()) and not target.exists():
        raise NownextError("Runs and reports are folders on this machine. Only logs, items and bundles take a URL.")


def require_unused(target: Path) -> None:
    require_local(target)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise NownextError(f"{target} already exists. Choose another --out, or remove it first.")


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield a draft folder that takes the target's name only if the block succeeds."""
    require_unused(target)
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    try:
        draft.mkdir(parents=True)
        with naming_a_full_disk(target):
            yield draft
            for file in draft.iterdir():
                _flush(file)
        require_unused(target)  # Another process may have been quicker.
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replaced_file(target: Path) -> Iterator[Path]:
    """Yield a draft path that replaces the target only if the block succeeds."""
    draft = target.with_name(f".draft.{secrets.token_hex(4)}{target.suffix}")  # Two processes may write one target.
    try:
        with naming_a_full_disk(target):
            yield draft
            _flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Those that a killed process left. The folder must have no other writer."""
    for draft in filter(Path.is_file, folder.glob(".draft.*")):
        draft.unlink()


@contextmanager
def naming_a_full_disk(target: Path) -> Iterator[None]:
    """Each library has its own error for a full disk, but all of them quote the system's words."""
    try:
        yield
    except NownextError:
        raise
    except Exception as error:
        for cause in NO_ROOM:
            if cause in str(error):
                raise NownextError(f"Cannot write {target}: {cause}. Make room, and run the command again.") from None
        raise


def _flush(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
