"""The roles that columns have, and matching them with the names that people give."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

_REMARK = re.compile(r"\s*[(\[][^()\[\]]*[)\]]\s*$")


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
    by_content: bool = False  # Whether a column that says more beats one with a better name.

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
        """Return the positions of each tier's names. After those come the first ones with a remark: Price (EUR)."""
        names = list(map(plain, header))
        tiers = [tier.split() for tier in self.tiers]
        remarked = {at: plain(without_remark(name)) for at, name in enumerate(header) if name.endswith((")", "]"))}
        return [
            *([at for at, name in enumerate(names) if name in tier] for tier in tiers),
            *([at for at, name in remarked.items() if name in tier][:1] for tier in tiers if remarked),
        ]


def named(text: str, header: Sequence[str]) -> list[int]:
    """The positions that a flag's value stands for."""
    if text.isdecimal():
        return [int(text) - 1] if 1 <= int(text) <= len(header) else []
    exact = [position for position, name in enumerate(header) if name == text]
    return exact or [position for position, name in enumerate(header) if name.lower() == text.lower()]


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    # RecBole writes a column's type after a colon, and a product feed may write a namespace before one.
    return re.sub(r"^g:|:.*|[\W_]", "", name.lower())


def without_remark(name: str) -> str:
    return _REMARK.sub("", name)


def list_separator(name: str) -> str | None:
    """Return what separates a cell's values, if the column's name says that it holds lists: Tags (x,y,z)."""
    if example := re.search(r"[(\[]\w([,;|])\s*\w\1", name):
        return example[1]
    if re.search(r"(?i)\[\]$|comma[ _-]?(separated|delimited)", name):
        return ","
    return " " if name.endswith(":token_seq") else None
