"""Reading files or a table in memory into a Table, and saying why that failed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import duckdb

from nownext_core.errors import NownextError
from nownext_core.logs.columns import Role
from nownext_core.logs.converting import converted
from nownext_core.logs.delimited import INVALID_STATE, NEVER_CLOSED, Quotes, delimited_source, has_mixed_line_ends
from nownext_core.logs.files import File, Format, files_of
from nownext_core.logs.frames import Data, frame_source, name_of
from nownext_core.logs.missing import MissingColumnsError
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import MAX_LINE_BYTES, Source
from nownext_core.logs.structured import json_source, parquet_source, untyped_json_source
from nownext_core.logs.table import FILE_ERRORS, RowError, Table
from nownext_core.util.disk import is_disk_full, temporary_folder
from nownext_core.util.urls import Location

_MOST_BYTES = 3 * 10**9  # Beyond this, DuckDB uses the disk.
_MOST_THREADS = 8  # Each needs its own part of that memory.
_NOT_TEXT = r"Invalid unicode|not \S+ encoded|Failure in decode"
_STRUCTURED = {"parquet": parquet_source, "json": json_source, "xml": untyped_json_source}
_QUOTED_LINES = "quoted new lines"
_ABOUT_QUOTES = f"{INVALID_STATE}|unterminated quote|when sniffing|Maximum line size|{NEVER_CLOSED}"


@contextmanager
def open_table(
    data: Data,
    roles: Sequence[Role],
    options: LogOptions,
    given: Mapping[str, str],
    not_others: Sequence[Role] | None = None,
) -> Iterator[Table]:
    """`given` has the user's flags, for a message. An item file has `not_others`, as Table describes."""

    def own_flags(message: str) -> str:
        """An item file has flags of its own. The log's would change how the log is read too."""
        return message if not_others is None else re.sub("--(?=charset|delimiter)", "--items-", message)

    with ExitStack() as stack:
        files = stack.enter_context(files_of(data)) if isinstance(data, Location) else []
        db = stack.enter_context(_database())
        try:
            db.execute("SET TimeZone = ?", [options.timezone or "UTC"])
        except duckdb.Error:
            raise NownextError(f"--timezone {options.timezone} is unknown. Use a name like Europe/Berlin.") from None
        table = Table(db, name_of(data), roles, not_others)
        name = table.name
        try:
            if not isinstance(data, Location):
                table.append(name, frame_source(db, data, roles, not_others is not None))
            for file in files:
                name = file.name
                kind = file.format(db)
                _append(table, stack.enter_context(converted(file, kind, options.charset)), kind, options)
        except MissingColumnsError as error:
            command = ["nownext", "inspect", *([] if not_others is None else ["LOG", "--items"]), str(data)]
            advice = error.to_try(command if files else [], dict(given))
            raise NownextError(f"{name}: {error}\n{advice}") from None
        except NownextError as error:
            problem = str(error) if isinstance(error, RowError) else f"{name}: {own_flags(str(error))}"
            raise NownextError(problem) from None
        except duckdb.Error as error:
            if is_disk_full(error) or (files and not isinstance(error, FILE_ERRORS)):
                raise
            cause = f": {_explain(error)}" if files else f" cannot be read ({str(error).splitlines()[0]})."
            raise NownextError(name + own_flags(cause)) from None
        yield table


@contextmanager
def _database() -> Iterator[duckdb.DuckDBPyConnection]:
    with (
        temporary_folder() as folder,
        duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": folder}) as db,
    ):
        # Its own limit follows the container's memory, but leaves little for our arrays.
        ((usual,),) = db.execute("SELECT parse_formatted_bytes(current_setting('memory_limit'))").fetchall()
        db.execute(f"SET memory_limit = '{min(usual * 3 // 4, _MOST_BYTES)}B'")
        db.execute("SET enable_progress_bar = false")
        db.execute(f"SET threads = least(current_setting('threads'), {_MOST_THREADS})")
        try:
            yield db
        except duckdb.OutOfMemoryException as error:
            if is_disk_full(error):
                raise
            raise NownextError(f"Too little memory to read the file. DuckDB says: {error}".splitlines()[0]) from None


def _append(table: Table, file: File, kind: Format, options: LogOptions) -> None:
    """`file` has been converted, and `kind` is the format that it had."""
    arguments = file.arguments(kind)

    def append(source: Source) -> None:
        source.folders = [column for column in file.folder_columns() if column.name not in source.header]
        source.ends_line = file.ends_line() if kind == "delimited" else None
        source.notes += file.notes
        table.append(file.name, source)

    if kind in _STRUCTURED:
        append(_STRUCTURED[kind](table.db, arguments))
        return
    if kind == "workbook":
        options = options.model_copy(update={"delimiter": ","})
    errors: dict[Quotes, Exception] = {}
    ways, has_tabs, is_mixed = [Quotes.ON_ONE_LINE], False, False
    for quotes in ways:
        try:
            source = delimited_source(table.db, arguments, table.roles, options, quotes)
            has_tabs = "delim='\t'" in source.relation
            if quotes is Quotes.AS_TEXT and not is_mixed:
                source.notes.append("Double quotes are read as text, because they do not enclose whole values.")
            append(source)
        except (NownextError, duckdb.Error) as error:
            errors[quotes] = error
        else:
            return
        problem, more = str(errors[quotes]), []
        if isinstance(errors[quotes], MissingColumnsError):  # A stray quote can lead the sniffer to another delimiter.
            more = [Quotes.AS_TEXT]
        elif _QUOTED_LINES in problem:  # Many tools quote nothing between tabs. Between commas, quotes are the rule.
            more = [Quotes.AS_TEXT, Quotes.OVER_LINES] if has_tabs else [Quotes.OVER_LINES]
        elif re.search(_ABOUT_QUOTES, problem) and quotes in (Quotes.ON_ONE_LINE, Quotes.OVER_LINES):
            is_mixed = has_mixed_line_ends(table.db, arguments)
            more = [Quotes.AS_TEXT, Quotes.ANY_LINE_ENDS] if is_mixed else [Quotes.AS_TEXT]
        ways += [way for way in more if way not in ways]
    if missing := [error for error in errors.values() if isinstance(error, MissingColumnsError)]:
        raise max(missing, key=lambda error: error.width)  # So the file itself could be read.
    raise errors.get(Quotes.ANY_LINE_ENDS) or errors.get(Quotes.OVER_LINES) or errors[Quotes.ON_ONE_LINE]


def _explain(error: BaseException) -> str:
    text = str(error)
    line = re.search(r"(?:on Line:|in line|record/value) (\d+)", text)
    where = f"line {line[1]}" if line else "the file"
    if re.search(_NOT_TEXT, text):
        fix = "Pass --charset cp1252 for a file from Excel on Windows, or utf-16, or the name of another charset."
        return f"{where} is not in the expected charset. {fix}"
    if re.search(r"Maximum line size|maximum_object_size", text):
        return f"{where} has a line over the limit of {MAX_LINE_BYTES:,} bytes, or {NEVER_CLOSED}."
    if "unterminated quote" in text:
        return f"{where} has {NEVER_CLOSED}."
    if "Expected Number of Columns" in text:
        return f"{where} has more fields than the header. Put values that hold the delimiter in double quotes."
    if "when sniffing" in text or INVALID_STATE in text:
        return f"the rows follow no one form. Look for {NEVER_CLOSED}, or pass --charset or --delimiter."
    if re.search("end of (GZIP|ZSTD)", text, re.IGNORECASE):
        return "the file is cut short. Copy it again."
    if "Malformed JSON" in text:
        return f"{where} is not valid JSON."
    return f"{where} is not readable ({text.splitlines()[0]}). Check its format, --delimiter and --charset."
