"""The roles that columns have, and matching them with the names that people give."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Role:
    """A column that we need. Its usual names come in tiers, and an earlier tier beats a later one."""

    name: str
    tiers: tuple[str, ...]
    required: bool = True
    flag: str | None = None
    chosen: str | None = None  # The flag's value: a name, a dotted path, or a position from 1.
    extra: bool = False  # If such a column was only guessed from its name, it may turn out to hold something else.
    aside: bool = False  # It is only looked at. It may have another role too, and it is not reported.
    marks: str = ""  # If given, only values with one of these characters are kept, which is quicker.
    recorded: bool = False  # Whether `chosen` comes from a model's training, and not from the user.
    lists: Literal["rows", "joined", "json"] = "rows"  # What a list in it becomes.
    known: Set[str] = frozenset()  # Of several matching columns, the one with most of these values is taken.

    @property
    def is_guessed(self) -> bool:
        return self.extra and self.chosen is None

    @property
    def is_positional(self) -> bool:
        return bool(re.fullmatch(r"\d+(\+\d+)?", self.chosen or ""))

    def matches(self, header: Sequence[str]) -> list[int]:
        if self.chosen is not None:
            return named(self.chosen, header)
        return next(filter(None, self.by_tier(header)), [])

    def by_tier(self, header: Sequence[str]) -> list[list[int]]:
        names = list(map(plain, header))
        return [[at for at, name in enumerate(names) if name in tier.split()] for tier in self.tiers]


def named(text: str, header: Sequence[str]) -> list[int]:
    """The positions that a flag's value stands for."""
    if text.isdecimal():
        return [int(text) - 1] if 1 <= int(text) <= len(header) else []
    exact = [position for position, name in enumerate(header) if name == text]
    return exact or [position for position, name in enumerate(header) if name.lower() == text.lower()]


def plain(name: str) -> str:
    # RecBole writes a column's type after a colon.
    return re.sub(r":.*|[\W_]", "", name.lower())
