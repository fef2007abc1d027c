"""Finding the files that a path stands for, and telling their formats."""

import glob
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal
from urllib.parse import unquote

import duckdb

from nownext_core.errors import NownextError
from nownext_core.logs.source import Column, literal, path_literal
from nownext_core.logs.structured import json_objects

Format = Literal["delimited", "json", "parquet"]

STANDARD_INPUT = Path("-")
_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_NOT_READ = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".bz2", ".xz", ".7z", ".avro", ".orc")
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class File:
    """A file to read, and its name in messages."""

    path: Path
    name: str

    def opened(self, db: duckdb.DuckDBPyConnection) -> tuple[Format, str]:
        """Its format, and the first arguments of DuckDB's reader. Many tools give their files no suffix."""
        suffix = Path(re.sub(r"\.(gz|zstd?)$", "", self.path.name.lower())).suffix
        if suffix in _NOT_READ:
            raise NownextError(f"{suffix} files are not read. Unpack it, or save it as CSV, JSON Lines or Parquet.")
        with self.path.open("rb") as stream:
            start = stream.read(4)
        arguments = f"{path_literal(self.path)}, hive_partitioning=false"
        if start == b"PAR1" or _SUFFIXES.get(suffix) == "parquet":
            return "parquet", arguments
        compression = next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), "none")
        arguments += f", compression='{compression}'"
        if suffix not in _SUFFIXES:
            with suppress(duckdb.Error):
                first = db.execute(f"SELECT left(json, 1) FROM {json_objects(arguments)} LIMIT 1").fetchall()
                return "json" if first == [("{",)] else "delimited", arguments
        return _SUFFIXES.get(suffix, "delimited"), arguments

    def folder_columns(self) -> list[Column]:
        """Spark and Athena take a partition's column out of its files, and put it in the folder's name."""
        pairs = (part.partition("=")[::2] for part in self.path.resolve().parent.parts if "=" in part[1:])
        values = {name: None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for name, text in pairs}
        return [Column(name, f"{literal(value)}::VARCHAR") for name, value in values.items()]


def is_stream(path: Path) -> bool:
    return path == STANDARD_INPUT or path.is_fifo()


@contextmanager
def files_of(path: Path) -> Iterator[list[File]]:
    """A file, a folder, a glob or a stream. A stream is copied, because a file is read more than once."""
    if not is_stream(path):
        yield [File(file, str(file)) for file in _found(path)]
        return
    if path == STANDARD_INPUT and sys.stdin.isatty():
        raise NownextError("The log is to come from standard input, but nothing is piped in.")
    with NamedTemporaryFile(prefix="nownext-") as copy:
        if path == STANDARD_INPUT:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with path.open("rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield [File(Path(copy.name), "Standard input" if path == STANDARD_INPUT else str(path))]


def _found(path: Path) -> list[Path]:
    """Marker and hidden files, as Spark leaves them, are not data. What the path itself names always is."""
    if path.is_file():
        return [path]
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path.expanduser())
    parts = Path(pattern).parts
    named = len(path.parts) if path.is_dir() else next((n for n, p in enumerate(parts) if glob.escape(p) != p), 0)
    found = [Path(name) for name in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    files = [
        file
        for file in sorted(found)
        if file.is_file() and not any(part.startswith("_") and part not in parts for part in file.parts[named:])
    ]
    if not files:
        raise NownextError(f"The folder {path} has no files." if path.is_dir() else f"There is no file {path}.")
    return [file for file in files if file.stat().st_size] or files
