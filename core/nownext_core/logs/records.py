"""Writing records as JSON Lines or Parquet, a few at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from pydantic_core import to_json

from nownext_core.data.fields import OPTIONAL_FIELDS
from nownext_core.errors import NownextError
from nownext_core.logs.source import literal, path_literal
from nownext_core.util.folders import replaced_file
from nownext_core.util.progress import working
from nownext_core.util.urls import Location, Url

EVENT_COLUMNS = {  # Of `dump`.
    "user_id": "VARCHAR",
    "item_id": "VARCHAR",
    "timestamp": "TIMESTAMPTZ",
    "type": "VARCHAR",
    **{field.name: field.column_type for field in OPTIONAL_FIELDS},
}
Write = Callable[[Iterable[Mapping[str, object]]], None]


@contextmanager
def record_file(path: Location, columns: Mapping[str, str]) -> Iterator[Write]:
    """`columns` has each field's DuckDB type. The file appears whole, or not at all."""
    if path.suffix not in (".jsonl", ".parquet") or (isinstance(path, Path) and path.is_dir()):
        raise NownextError(f"{path} must be a file whose name ends in .jsonl or .parquet.")
    if isinstance(path, Url):
        with TemporaryDirectory(prefix="nownext-") as folder:
            copy = Path(folder, f"records{path.suffix}")
            with record_file(copy, columns) as write:
                yield write
            with working("Uploading the file"):
                path.upload(copy)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replaced_file(path) as draft, TemporaryDirectory(prefix=".draft.", dir=path.parent) as scratch:
        lines = draft if path.suffix == ".jsonl" else Path(scratch, "records.jsonl")
        with lines.open("wb") as file:
            yield lambda records: file.writelines(to_json(record) + b"\n" for record in records)
        if lines != draft:
            source = f"read_json({path_literal(lines)}, format='newline_delimited', columns={literal(dict(columns))})"
            with duckdb.connect(config={"threads": 1, "temp_directory": scratch}) as db:
                db.execute(f"COPY (FROM {source}) TO {literal(str(draft.resolve()))} (FORMAT parquet)")
