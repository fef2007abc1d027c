"""The one message for all the columns that were not found."""

import re
import shlex
from collections.abc import Sequence
from difflib import get_close_matches

from nownext_core.errors import NownextError, quoted
from nownext_core.logs.columns import Role, plain
from nownext_core.logs.names import LIKELY
from nownext_core.logs.source import Column, Source, looks_like_a_time

_MOST_COLUMNS = 60


class MissingColumnsError(NownextError):
    """Names what is missing, and shows the columns. `flags` has a guess for each role."""

    def __init__(
        self, source: Source, columns: list[Column], unclear: Sequence[tuple[Role, list[Column]]], taken: list[Column]
    ) -> None:
        self.width, self.flags = len(source.columns), dict[str, str]()
        free = [column for column in columns if column not in taken]
        # A time is known by its values, so it is set aside first.
        for role, found in sorted(unclear, key=lambda pair: pair[0].name != "time"):
            if role.flag and (guess := next(iter(found), None) or _guess(role, free, source)):
                free = [column for column in free if column != guess]
                self.flags[role.flag] = _as_value(guess, source)
        self.flags = {role.flag: self.flags.get(role.flag, "COLUMN") for role, _ in unclear if role.flag}
        problems = [_problem(role, found) for role, found in unclear]
        if not source.has_header:
            problems = ["there is no header, so give the columns by their positions."]
        lines = [" ".join([problems[0], *(text[0].upper() + text[1:] for text in problems[1:]), "The columns are:"])]
        shown = columns[:_MOST_COLUMNS]
        names = [quoted(column.name) if source.has_header else column.name for column in shown]
        for name, column in zip(names, shown, strict=True):
            sample = source.samples.get(column.name)
            lines.append(f"  {name:<{max(map(len, names))}}  {f'such as {quoted(sample)}' if sample else 'empty'}")
        if len(columns) > len(shown):
            lines.append(f"  and {len(columns) - len(shown):,} more")
        super().__init__("\n".join(lines))

    def to_try(self, command: Sequence[str], given: dict[str, str]) -> str:
        flags = [word for pair in (given | self.flags).items() for word in pair]
        return f"Try: {shlex.join([*command, *flags])}"


def _problem(role: Role, found: list[Column]) -> str:
    if found:
        fix = "" if role.flag else " Rename one."
        return f"the {role.name} column could be {' or '.join(quoted(column.name) for column in found[:5])}.{fix}"
    if role.chosen is not None:
        return f"there is no column {quoted(role.chosen)} for {role.flag}."
    return f"there is no {role.name} column."


def _guess(role: Role, free: list[Column], source: Source) -> Column | None:
    by_name = {column.name: column for column in free}
    close = [by_name[name] for name in get_close_matches(role.chosen or "", by_name, n=1)]
    usual = [free[at] for tier in role.by_tier([column.name for column in free]) for at in tier]
    times = [column for column in free if looks_like_a_time(source.samples.get(column.name, ""))]
    likely = [column for column in free if re.search(LIKELY.get(role.name, "$^"), plain(column.name))]
    if role.name == "time":
        rest = [*(column for column in times if column in likely), *times, *likely]
    else:
        rest = [*likely, *(column for column in free if column.name in source.samples)] if role.required else likely
    return next(iter([*close, *usual, *rest]), None)


def _as_value(column: Column, source: Source) -> str:
    """Its position, if its name would not do as a flag's value."""
    name = column.name
    is_clear = name.isprintable() and name[:1] not in "-" and not name.isdecimal() and source.header.count(name) < 2
    return name if is_clear or column not in source.columns else str(source.columns.index(column) + 1)
