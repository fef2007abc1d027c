"""Copying a file that DuckDB cannot read into a form that it can."""

import codecs
import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_json

from nownext_core.errors import NownextError
from nownext_core.logs.files import File, Format
from nownext_core.util.disk import temporary_folder

# Browsers read these in the same way. Latin-1 has only control characters where Windows has € and curly quotes.
_SUPERSETS = {"iso8859-1": "cp1252", "utf-8-sig": "utf-8"}


@contextmanager
def converted(file: File, kind: Format, charset: str | None) -> Iterator[File]:
    """Yield a workbook as CSV, a feed in XML as JSON Lines, delimited text in UTF-8, and any other file as it is."""
    codec = _codec(charset or "utf-8")
    if kind in ("json", "parquet") or (kind == "delimited" and codec == "utf-8"):
        yield file
        return
    with temporary_folder() as folder:
        copy = replace(file, path=Path(folder, "converted"))
        if kind == "workbook":
            from nownext_core.logs.workbooks import write_sheet  # Its library is slow to import.

            copy = replace(copy, notes=write_sheet(file.path, copy.path))
        elif kind == "xml":
            from nownext_core.logs.product_feeds import feed_records

            with file.unpacked() as stream, copy.path.open("wb") as lines:
                lines.writelines(to_json(record) + b"\n" for record in feed_records(stream))
        else:
            _recode(file, codec, copy.path)
        yield copy


def _codec(charset: str) -> str:
    try:
        "a".encode(charset)  # This also refuses codecs that are not for text, such as zip.
    except (LookupError, ValueError):
        raise NownextError("--charset must be the name of a charset, such as cp1252, shift_jis or utf-16.") from None
    name = codecs.lookup(charset).name
    return _SUPERSETS.get(name, name)


def _recode(file: File, codec: str, target: Path) -> None:
    """A byte that does not fit stays invalid in the copy, so that the reader names its line."""
    with (
        file.unpacked() as stream,
        io.TextIOWrapper(stream, codec, errors="surrogateescape", newline="") as text,
        target.open("w", encoding="utf-8", errors="surrogatepass", newline="") as copy,
    ):
        try:
            shutil.copyfileobj(text, copy)
        except UnicodeError as error:
            raise NownextError(f"the file is not in the charset {codec} ({error}). Check --charset.") from None
