"""Excel's .xlsx files. openpyxl reads them, and refuses XML entities because defusedxml is installed."""

import csv
import re
import warnings
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import openpyxl

from nownext_core.errors import NownextError, quoted

_MOST_ROWS = 2**20  # Excel's own limit.
_MOST_CELLS = 50_000_000
_MOST_BYTES = 1_000_000_000
_MOST_GROWTH = 100  # When it is unpacked. A real workbook grows about tenfold.
_SMALL_BYTES = 10_000_000


def write_sheet(workbook: Path, target: Path) -> list[str]:
    """Write the first visible sheet as CSV, and return notes about it."""
    with workbook.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles and charts.
        try:
            _require_small(stream, workbook.stat().st_size)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            rows = _rows(sheets[0])
        except NownextError:
            raise
        except Exception as error:  # openpyxl has no error of its own for a damaged file.
            raise NownextError(
                f"this is not a whole .xlsx workbook ({type(error).__name__}). Copy it again, or save it as CSV."
            ) from None
    width = max(map(len, rows), default=0)
    with target.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(row + [""] * (width - len(row)) for row in rows)
    return [f"Only the first sheet, {quoted(sheets[0].title)}, is read."] if len(sheets) > 1 else []


def _require_small(stream: IO[bytes], size: int) -> None:
    """Python's zipfile unpacks no more than an archive states, so the stated sizes can be trusted."""
    with ZipFile(stream) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > min(_MOST_BYTES, max(_SMALL_BYTES, _MOST_GROWTH * size)):
        raise NownextError(f"the workbook unpacks to {unpacked:,} bytes, which is over the limit. Save it as CSV.")


def _rows(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
    rows: list[list[str]] = []
    width = 0
    for cells in islice(sheet.iter_rows(), _MOST_ROWS + 1):
        rows.append([_text(cell) for cell in cells])
        width = max(width, len(cells))
        if len(rows) > _MOST_ROWS or width * len(rows) > _MOST_CELLS:
            raise NownextError(f"the sheet has over {_MOST_ROWS:,} rows or {_MOST_CELLS:,} cells. Save it as CSV.")
    return rows


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        digits = f"{value:.15g}"  # Excel keeps 15. A longer id gets an exponent, and so is refused as rounded.
        is_code = re.fullmatch("0+", cell.number_format or "")  # The format 000 shows 7 as 007.
        return digits.zfill(len(cell.number_format)) if is_code else digits
    if isinstance(value, datetime) and value.time() == time.min:
        return str(value.date())
    return str(value)
