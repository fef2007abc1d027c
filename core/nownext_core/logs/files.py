"""Finding the files that a path stands for, and telling their formats."""

import glob
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, Literal
from urllib.parse import unquote

import duckdb
import pyzstd

from nownext_core.errors import NownextError
from nownext_core.logs.source import Column, literal, path_literal
from nownext_core.logs.structured import json_objects
from nownext_core.util.disk import temporary_folder
from nownext_core.util.progress import progress_bar
from nownext_core.util.urls import Location, Url
from nownext_core.util.web import download

Format = Literal["delimited", "json", "parquet", "workbook", "xml"]

STANDARD_INPUT = Path("-")
_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    **dict.fromkeys((".xml", ".rss", ".atom"), "xml"),
}
_STARTS: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "workbook",
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|rss|feed|html|!doctype|!--)": "xml",
}
_BYTES_TO_LOOK_AT = 256
_NOT_READ = (".xls", ".ods", ".zip", ".tar", ".bz2", ".xz", ".7z", ".avro", ".orc")
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class File:
    """A file to read, and its name in messages."""

    path: Path
    name: str
    folders: tuple[str, ...] = ()  # Those that it is in, where the user keeps it.
    notes: Sequence[str] = ()  # About how it was converted.

    def format(self, db: duckdb.DuckDBPyConnection) -> Format:
        """Many tools give their files no suffix, so the first bytes decide too."""
        suffix = Path(re.sub(r"\.(gz|zstd?)$", "", self.path.name.lower())).suffix
        if suffix in _NOT_READ:
            raise NownextError(f"{suffix} files are not read. Unpack it, or save it as CSV, JSON Lines or Parquet.")
        with self.unpacked() as stream:
            start = stream.read(_BYTES_TO_LOOK_AT)
        if found := next((kind for pattern, kind in _STARTS.items() if re.match(pattern, start)), None):
            return found
        if suffix not in _SUFFIXES:
            with suppress(duckdb.Error):
                query = f"SELECT left(json, 1) FROM {json_objects(self.arguments('json'))} LIMIT 1"
                return "json" if db.execute(query).fetchall() == [("{",)] else "delimited"
        return _SUFFIXES.get(suffix, "delimited")

    def arguments(self, kind: Format) -> str:
        """Return the first arguments of DuckDB's reader."""
        arguments = f"{path_literal(self.path)}, hive_partitioning=false"
        return arguments if kind == "parquet" else f"{arguments}, compression='{self._compression()}'"

    @contextmanager
    def unpacked(self) -> Iterator[IO[bytes]]:
        openers: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "zstd": pyzstd.open, "none": open}
        try:
            with openers[self._compression()](self.path, "rb") as stream:
                yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error, pyzstd.ZstdError):
            raise NownextError("the file is cut short or damaged. Copy it again.") from None

    def ends_line(self) -> bool | None:
        """Return whether its last byte is a line end. None if it is compressed, which shows a cut by itself."""
        if self._compression() != "none":
            return None
        with self.path.open("rb") as stream:
            stream.seek(max(self.path.stat().st_size - 1, 0))
            return stream.read(1) in (b"\n", b"\r")

    def _compression(self) -> str:
        with self.path.open("rb") as stream:
            start = stream.read(4)
        return next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), "none")

    def folder_columns(self) -> list[Column]:
        """Spark and Athena take a partition's column out of its files, and put it in the folder's name."""
        pairs = (part.partition("=")[::2] for part in self.folders if "=" in part[1:])
        values = {name: None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for name, text in pairs}
        return [Column(name, f"{literal(value)}::VARCHAR") for name, value in values.items()]


def is_stream(path: Path) -> bool:
    return path == STANDARD_INPUT or path.is_fifo()


@contextmanager
def files_of(path: Location) -> Iterator[list[File]]:
    """A file, a folder, a glob or a stream. Streams and URLs are copied, because a file is read more than once."""
    if isinstance(path, Url):
        with temporary_folder() as scratch:
            yield _downloaded(path, Path(scratch))
        return
    if not is_stream(path):
        yield [File(file, str(file), file.resolve().parent.parts) for file in _found(path)]
        return
    if path == STANDARD_INPUT and sys.stdin.isatty():
        raise NownextError("The file is to come from standard input, but nothing is piped in.")
    with temporary_folder() as scratch, NamedTemporaryFile(dir=scratch) as copy:
        if path == STANDARD_INPUT:
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with path.open("rb") as pipe:
                shutil.copyfileobj(pipe, copy)
        copy.flush()
        yield [File(Path(copy.name), "Standard input" if path == STANDARD_INPUT else str(path))]


def _found(path: Path) -> list[Path]:
    """Marker and hidden files, as Spark and Excel leave them, are not data. What the path itself names always is."""
    if path.is_file():
        return [path]
    pattern = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path.expanduser())
    parts = Path(pattern).parts
    named = len(path.parts) if path.is_dir() else _before_the_glob(parts)
    found = [Path(name) for name in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    files = [file for file in sorted(found) if file.is_file() and _is_data(file.parts[named:], parts)]
    if not files:
        raise NownextError(f"The folder {path} has no files." if path.is_dir() else f"There is no file {path}.")
    return [file for file in files if file.stat().st_size] or files


def _downloaded(url: Url, scratch: Path) -> list[File]:
    if url.is_web:
        copy = scratch / f"0-{url.name[-40:]}"
        download(url, copy)
        return [File(copy, str(url))]
    parts = str(url).rstrip("/").split("/")
    named = _before_the_glob(parts) or len(parts)
    sizes = {f: size for f, size in url.files().items() if f == url or _is_data(f.text.split("/")[named:], parts)}
    if not sizes:
        raise NownextError(f"There is no file at {url}.")
    files = []
    with progress_bar() as bar:
        task = bar.add_task("Fetching bytes", total=sum(sizes.values()))
        for number, file in enumerate([file for file, size in sizes.items() if size] or sizes):
            copy = scratch / f"{number}-{file.name[-40:]}"  # Only its suffixes matter.
            file.download(copy)
            files.append(File(copy, str(file), tuple(str(file).split("/")[:-1])))
            bar.advance(task, sizes[file])
    return files


def _before_the_glob(parts: Sequence[str]) -> int:
    return next((count for count, part in enumerate(parts) if glob.escape(part) != part), 0)


def _is_data(found: Sequence[str], given: Sequence[str]) -> bool:
    return not any(part.startswith(("_", ".", "~$")) and part not in given for part in found)
