import json
from collections import Counter
from typing import Any

import numpy as np

from nownext.commands.options import AsJson, ItemsPath, OptionalLogPath, reads_items, reads_log
from nownext.train_flags import NegativeTypes, TargetTypes, Types, listed
from nownext.workflows import open_log
from nownext_core.data.catalogue import attribute_types
from nownext_core.data.families import PARENT
from nownext_core.data.log import Log
from nownext_core.data.profile import profile_log
from nownext_core.data.times import DAY, HOUR, format_duration, format_time
from nownext_core.errors import NownextError
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.model.defaults import find_event_types, uses_local_time
from nownext_core.model.event_types import EventTypes
from nownext_core.util.progress import counted, printable_line
from nownext_core.util.urls import Location

_BARS = " ▁▂▃▄▅▆▇█"
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


@reads_items
@reads_log
def inspect(
    log: OptionalLogPath = None,
    as_json: AsJson = False,
    items: ItemsPath = None,
    types: Types = None,
    target_types: TargetTypes = None,
    negative_types: NegativeTypes = None,
    *,
    log_options: LogOptions,
    item_options: ItemOptions,
) -> None:
    """Show what was understood of a log and an item file, and the defaults that `train` would choose."""
    if log is None and items is None:
        raise NownextError("There is nothing to inspect. Give a LOG, --items FILE, or both.")
    facts = {}
    events = None
    if log:
        events = open_log(log, log_options, describe=False).of_types(listed(types))
        event_types = find_event_types(events, listed(target_types) or (), listed(negative_types) or ())
        facts = _facts(events, event_types, log_options.timezone)
    if items:
        facts["item_file"] = _item_facts(items, item_options.or_charset(log_options.charset), events)
    print(json.dumps(facts, indent=2) if as_json else _as_text(facts))


def _facts(log: Log, types: EventTypes, timezone: str | None) -> dict[str, Any]:
    profile = profile_log(log, is_target=types.is_target(log.type_labels))
    lengths = np.quantile(np.diff(log.offsets), [0, 0.5, 0.9, 1], method="lower").tolist()
    # Whole days that start at local midnight belong to their local weekday.
    half_a_day = DAY // 2 if profile.resolution.step >= DAY else 0
    return {
        "columns": log.reading.columns,
        "users": len(log.user_ids),
        "items": len(log.item_ids),
        "events": len(log),
        "types": {name: int(n) for name, n in zip(log.type_names, np.bincount(log.types), strict=False) if n},
        "first": format_time(int(log.times.min())),
        "last": format_time(int(log.times.max())),
        "span_days": round(log.span / DAY, 1),
        "resolution": str(profile.resolution),
        "repeat_share": round(profile.repeat_share, 4),
        "tie_share": round(profile.tie_share, 4),
        "history_lengths": dict(zip(("min", "median", "p90", "max"), lengths, strict=True)),
        "by_hour": np.bincount(log.times // HOUR % 24, minlength=24).tolist(),
        "by_weekday": np.bincount(((log.times + half_a_day) // DAY + 3) % 7, minlength=7).tolist(),
        "skipped": log.reading.skipped,
        "notes": log.reading.notes,
        "defaults": {
            "resolution": format_duration(profile.resolution.step),
            "exclude_seen": profile.exclude_seen,
            "ties": profile.ties,
            "window": profile.window,
            "loss": profile.loss,
            "trends": True,
            "habits": not profile.exclude_seen,
            "local_time": uses_local_time(log, profile, timezone),
            "target_types": list(types.targets) or [name for name in types.known if name not in types.negative],
        },
        "warnings": profile.warnings,
    }


def _item_facts(path: Location, options: ItemOptions, log: Log | None) -> dict[str, Any]:
    from nownext_core.logs.items import read_items

    file, reading = read_items(path, options, known=log or ())
    records = file.catalogue
    categories = Counter(name for item in records.values() for name in item.categories or ())
    families = Counter(parent for item in records.values() if (parent := (item.attributes or {}).get(PARENT)))
    return {
        "columns": {"price" if role == "value" else role: name for role, name in reading.columns.items()},
        "records": len(records),
        "log_items_with_a_record": sum(item_id in records for item_id in log.item_ids) if log else None,
        "titled": sum(item.title is not None for item in records.values()),
        "unavailable": sum(item.available is False for item in records.values()),
        "categories": len(categories),
        "commonest_categories": dict(categories.most_common(8)),
        "families": len(families),
        "items_with_a_parent": families.total(),
        "attributes": attribute_types(records),
        "skipped": reading.skipped,
        "notes": reading.notes,
    }


def _item_rows(file: dict[str, Any], log_items: int | None) -> list[tuple[str, str]]:
    commonest = ", ".join(f"{name!r} {count:,}" for name, count in file["commonest_categories"].items())
    matched = []
    if log_items:
        matched = [("Matched", f"{file['log_items_with_a_record']:,} of the log's {log_items:,} items have a record")]
    families = f"{file['families']:,}, with {counted(file['items_with_a_parent'], 'item')} under a parent"
    return [
        ("Item file", _columns(file)),
        (
            "Records",
            f"{file['records']:,}; {file['titled']:,} have a title, and {file['unavailable']:,} are unavailable",
        ),
        *matched,
        ("Families", families if file["families"] else "none"),
        ("Categories", f"{file['categories']:,}; the commonest are {commonest}" if commonest else "none"),
        ("Attributes", ", ".join(f"{name} ({kind})" for name, kind in file["attributes"].items()) or "none"),
        *_skipped_and_notes(file),
    ]


def _columns(facts: dict[str, Any]) -> str:
    return ", ".join(f"{role} = {name!r}" for role, name in facts["columns"].items())


def _skipped_and_notes(facts: dict[str, Any]) -> list[tuple[str, str]]:
    skipped = ", ".join(f"{count:,} {reason}" for reason, count in facts["skipped"].items())
    return [("Skipped", skipped or "nothing"), *(("Note", note) for note in facts["notes"])]


def _as_text(facts: dict[str, Any]) -> str:
    parts = [_log_rows(facts)] if "events" in facts else []
    if "item_file" in facts:
        parts.append(_item_rows(facts["item_file"], facts.get("items")))
    return "\n\n".join(
        "\n".join(f"{label:<12}{printable_line(text)}".rstrip() for label, text in rows) for rows in parts
    )


def _log_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    commonest_types = sorted(facts["types"].items(), key=lambda pair: -pair[1])[:10]
    return [
        ("Columns", _columns(facts)),
        ("Size", f"{facts['events']:,} events, {facts['users']:,} users, {facts['items']:,} items"),
        ("Types", ", ".join(f"{name!r} {count:,}" for name, count in commonest_types)),
        ("Span", f"{facts['first']} to {facts['last']}, {facts['span_days']:,} days"),
        ("Resolution", facts["resolution"]),
        ("Repeats", f"{facts['repeat_share']:.0%} of events are on an item that their user had before"),
        ("Ties", f"{facts['tie_share']:.0%} of events have the time of their user's event before"),
        ("Histories", ", ".join(f"{name} {length:,}" for name, length in facts["history_lengths"].items())),
        ("Hour, UTC", _chart(facts["by_hour"], 2, "")),
        ("", "".join(f"{hour:<6}" for hour in range(0, 24, 3))),
        ("Weekday", _chart(facts["by_weekday"], 3, " ")),
        ("", " ".join(_WEEKDAYS)),
        *_skipped_and_notes(facts),
        ("Defaults", ", ".join(f"{name} = {json.dumps(value)}" for name, value in facts["defaults"].items())),
        *(("Warning", warning) for warning in facts["warnings"]),
    ]


def _chart(counts: list[int], width: int, gap: str) -> str:
    return gap.join(_BARS[-(-8 * count // max(counts))] * width for count in counts)
