"""Writing files and folders so that they are either whole or absent."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nownext_core.errors import NownextError


def require_unused(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise NownextError(f"{target} already exists. Choose another --out, or remove it first.")


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield a draft folder that takes the target's name only if the block succeeds."""
    require_unused(target)
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    draft.mkdir(parents=True)
    try:
        yield draft
        for file in draft.iterdir():
            _flush(file)
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replaced_file(target: Path) -> Iterator[Path]:
    """Yield a draft path that replaces the target only if the block succeeds."""
    draft = target.with_name(f".draft.{target.name}")
    try:
        yield draft
        _flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
