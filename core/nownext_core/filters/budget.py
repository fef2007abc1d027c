"""The limits on all of a request's filters and boosts together, with those of its scenarios."""

from nownext_core.errors import FieldError

MAX_TOTAL_CHARACTERS = 20_000
MAX_TOTAL_CONDITIONS = 300
MAX_TOTAL_VALUES = 50_000
MAX_TEXT_COMPARISONS = 20


class Allowance:
    """Counts one kind of work, and refuses what goes past its limit."""

    def __init__(self, limit: int, what: str) -> None:
        self._left = limit
        self._limit = limit
        self._what = what

    def spend(self, amount: int, field: str) -> None:
        self._left -= amount
        if self._left < 0:
            limit = f"All filters and boosts of a request together have at most {self._limit:,} {self._what}."
            raise FieldError(field, limit, "too_much_work")


class Budget:
    """What is left for one request."""

    def __init__(self) -> None:
        self.characters = Allowance(MAX_TOTAL_CHARACTERS, "characters")
        self.conditions = Allowance(MAX_TOTAL_CONDITIONS, "conditions")
        self.values = Allowance(MAX_TOTAL_VALUES, "values in lists. A list counts each time; an item set is free")
        self.text_comparisons = Allowance(MAX_TEXT_COMPARISONS, "comparisons of text with <, <=, > or >=")
