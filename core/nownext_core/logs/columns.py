"""Finding columns by the names that people give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nownext_core.errors import NownextError


@dataclass(frozen=True)
class Role:
    """A column that we need. Its usual names come in tiers, and an earlier tier beats a later one."""

    name: str
    tiers: tuple[str, ...]
    required: bool = True
    flag: str | None = None
    chosen: str | None = None  # The flag's value: a name, or a position from 1.
    extra: bool = False  # If such a column was only guessed from its name, a problem in it does not stop the reading.

    @property
    def is_guessed(self) -> bool:
        return self.extra and self.chosen is None

    def matches(self, header: Sequence[str]) -> list[int]:
        if self.chosen is not None:
            return self._chosen_in(self.chosen, header)
        plain = [_plain(name) for name in header]
        for tier in self.tiers:
            if found := [position for position, name in enumerate(plain) if name in tier.split()]:
                return found
        return []

    def find(self, header: Sequence[str]) -> int | None:
        found = self.matches(header)
        fix = f"Name it with {self.flag}." if self.flag else f"Name it {self.name}."
        if len(found) > 1 and not self.is_guessed:
            names = " or ".join(repr(header[position]) for position in found)
            raise NownextError(f"the {self.name} column could be {names}. {fix}")
        if not found and (self.required or self.chosen is not None):
            wanted = f"column {self.chosen!r}" if self.chosen is not None else f"{self.name} column"
            names = ", ".join(repr(name[:40]) for name in header[:30])
            raise NownextError(f"there is no {wanted} among {names}. {fix}")
        return found[0] if len(found) == 1 else None

    @staticmethod
    def _chosen_in(chosen: str, header: Sequence[str]) -> list[int]:
        if chosen.isdecimal():
            return [int(chosen) - 1] if 1 <= int(chosen) <= len(header) else []
        exact = [position for position, name in enumerate(header) if name == chosen]
        return exact or [position for position, name in enumerate(header) if name.lower() == chosen.lower()]


def _plain(name: str) -> str:
    # RecBole writes a column's type after a colon.
    return re.sub(r":.*|[\W_]", "", name.lower())


USER_NAMES = ("userid user", "customerid visitorid reviewerid clientid memberid uid customer", "sessionid")
ITEM_NAMES = ("itemid item", "productid movieid articleid trackid asin stockcode sku iid", "product")
TIME_NAMES = (
    "timestamp datetime eventtime eventtimestamp unixreviewtime ts",
    "createdat occurredat invoicedate orderdate time date",
)
TYPE_NAMES = ("eventtype event eventname", "type action")
VALUE_NAMES = ("value", "eventvalue")
TIMEZONE_NAMES = ("timezone", "utcoffsetminutes")
