"""From a parsed filter and its parameters to a condition on one catalogue, with names and types checked.

In SQL a comparison with a missing value is neither true nor false, and neither is its negation. So each `not` is
moved down to the single tests here, and then only "is true" has to be worked out.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from nownext_core.data.catalogue import TYPE_OF, TYPE_WORDS
from nownext_core.errors import FieldError, quoted, suggestion
from nownext_core.filters.budget import Budget
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.columns import ORDERS
from nownext_core.filters.syntax import Mistake, Node, Operand, Test, parse
from nownext_core.logs import names
from nownext_core.logs.columns import Role

_RENAMED = Role("item_id", names.ITEM), Role("categories", names.CATEGORIES)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **ORDERS,
    "=": lambda a, b: a == b,
    "!=": lambda a, b: (a < b) | (a > b),  # False for NaN too.
}


class Leaf(NamedTuple):
    """One test of every item."""

    kind: Literal["among", "ordered", "versus", "present", "set"]
    name: str  # Of an attribute or a set.
    argument: tuple[Any, ...] = ()  # Values; an order and a value; or a comparison and another attribute.
    negated: bool = False  # A negated "among" is still false for a missing value.


class Junction(NamedTuple):
    """Several conditions, of which all or any must hold."""

    needs_all: bool
    parts: tuple["Condition", ...]


Condition = Leaf | Junction | bool


def bind(
    field: str, text: str, params: Mapping[str, Any], catalogue: ColumnCatalogue, budget: Budget | None = None
) -> Condition:
    """`field` names the filter in an error. All filters of a request share one `budget`."""
    budget = budget or Budget()
    try:
        tree = parse(text)
        budget.characters.spend(len(text), field)
        budget.conditions.spend(tree.conditions, field)
        return _Binder(field, params, catalogue, budget).node(tree, negated=False)
    except Mistake as mistake:
        near = f", at {quoted(text[mistake.place :][:24])}" if text[mistake.place :] else ""
        raise FieldError(field, f"In {field}, character {mistake.place + 1}{near}: {mistake}", mistake.code) from None


def leaves(condition: Condition) -> Iterator[Leaf]:
    if isinstance(condition, Leaf):
        yield condition
    elif isinstance(condition, Junction):
        for part in condition.parts:
            yield from leaves(part)


def no_such_attribute(name: str, catalogue: ColumnCatalogue, advice: str = "") -> str:
    hint = suggestion(name, list(catalogue.columns))
    if not hint and (role := next((role for role in _RENAMED if role.matches([name])), None)):
        hint = f" An item file's column of this name is read as {quoted(role.name)}."
    hint = hint or f"{advice} GET /attributes lists the names."
    return f"there is no attribute {quoted(name)}.{hint}"


class _Binder:
    def __init__(self, field: str, params: Mapping[str, Any], catalogue: ColumnCatalogue, budget: Budget) -> None:
        self._field = field
        self._params = params
        self._catalogue = catalogue
        self._budget = budget

    def node(self, node: Node, negated: bool) -> Condition:
        if node.kind == "not":
            return self.node(node.parts, not negated)
        if node.kind == "test":
            return self._test(node.parts, negated)
        return Junction((node.kind == "all") != negated, tuple(self.node(part, negated) for part in node.parts))

    def _test(self, test: Test, negated: bool) -> Condition:
        first, *rest = map(self._resolved, test.operands)
        if test.operator == "in_set":
            return self._in_set(first, negated)
        if test.operator == "is null":
            if first.kind == "value":
                return (first.content is None) != negated
            return Leaf("present", first.content, negated=not negated)
        if test.operator == "in" and rest[0].kind == "attribute":
            return self._contains(rest[0], first, negated)
        if test.operator == "in" and self._type(rest[0]) not in ("list", None):
            raise Mistake(rest[0].place, f"{self._described(rest[0])}, and `in` needs a list.", "wrong_type")
        if test.operator in ("in", "in values"):
            return self._among(first, rest, negated)
        return self._comparison(first, _OPPOSITE[test.operator] if negated else test.operator, rest[0])

    def _resolved(self, operand: Operand) -> Operand:
        kind, name, place = operand
        if kind == "attribute" and name not in self._catalogue.columns:
            problem = no_such_attribute(name, self._catalogue, " Text goes in single quotes.")
            raise Mistake(place, problem, "unknown_attribute")
        if kind != "parameter":
            return operand
        try:
            return Operand("value", self._params[name], place)
        except KeyError:
            raise Mistake(place, f"params has no value for {quoted(name)}.", "missing_parameter") from None

    def _in_set(self, name: Operand, negated: bool) -> Condition:
        if name.content is None:
            return False
        if name.kind == "attribute" or type(name.content) not in (str, int):
            raise Mistake(name.place, "in_set needs the name of a set, as text or a parameter.", "wrong_type")
        if self._catalogue.set_revision(text := str(name.content)) is None:
            hint = suggestion(text, self._catalogue.set_names())
            raise Mistake(name.place, f"there is no item set {quoted(text)}.{hint}", "unknown_set")
        return Leaf("set", text, negated=negated)

    def _contains(self, texts: Operand, value: Operand, negated: bool) -> Condition:
        if self._type(texts) != "list":
            raise Mistake(texts.place, f"{self._described(texts)}, and `in` needs a list.", "wrong_type")
        if value.kind == "attribute" or self._type(value) not in ("text", None):
            problem = f"{self._described(value)}, and {quoted(texts.content)} can only be searched for a given text."
            raise Mistake(value.place, problem, "wrong_type")
        return value.content is not None and Leaf("among", texts.content, (value.content,), negated)

    def _among(self, subject: Operand, listed: Sequence[Operand], negated: bool) -> Condition:
        values: list[Any] = []
        self._require_comparable(subject, subject)
        for kind, content, place in listed:
            if kind == "attribute":
                raise Mistake(place, "a list holds values, not attributes. Text goes in single quotes.", "wrong_type")
            more = content if isinstance(content, list) else [content]
            self._budget.values.spend(len(more), self._field)
            if int in map(type, more):
                more = [self._as_id(subject, value) for value in more]
            for value in {type(value): value for value in more}.values():
                self._require_comparable(subject, Operand("value", value, place))
            values += more
        if not values:
            return negated
        if subject.content is None or (negated and None in values):
            return False
        if subject.kind == "value":
            return (subject.content in values) != negated
        return Leaf("among", subject.content, tuple(value for value in values if value is not None), negated)

    def _comparison(self, left: Operand, sign: str, right: Operand) -> Condition:
        if left.kind == "value" and right.kind == "attribute":
            left, sign, right = right, _MIRRORED[sign], left
        right = right._replace(content=self._as_id(left, right.content))
        self._require_comparable(left, right)
        if left.content is None or right.content is None:
            return False
        if left.kind == "value":
            return bool(COMPARISONS[sign](left.content, right.content))
        if right.kind == "attribute":
            if self._type(left) != "number":
                raise Mistake(right.place, "two attributes can be compared only if they are numbers.", "wrong_type")
            return Leaf("versus", left.content, (sign, right.content))
        if sign in ORDERS:
            self._budget.text_comparisons.spend(self._type(left) == "text", self._field)
            return Leaf("ordered", left.content, (sign, right.content))
        return Leaf("among", left.content, (right.content,), negated=sign == "!=")

    def _require_comparable(self, left: Operand, right: Operand) -> None:
        for operand in (left, right):
            if self._type(operand) == "list":
                way = "`in`"
                if operand.kind == "attribute":
                    way = f"'VALUE' in {operand.content}, and join several such tests with `or`"
                raise Mistake(operand.place, f"{self._described(operand)}. Use {way}.", "wrong_type")
        if len({self._type(left), self._type(right)} - {None}) > 1:
            raise Mistake(right.place, f"{self._described(left)}, but {self._described(right)}.", "wrong_type")

    @staticmethod
    def _as_id(subject: Operand, value: Any) -> Any:
        """An integer is an id here too."""
        return str(value) if type(value) is int and subject[:2] == ("attribute", "item_id") else value

    def _type(self, operand: Operand) -> str | None:
        if operand.kind == "attribute":
            return self._catalogue.columns[operand.content].type
        return None if operand.content is None else TYPE_OF[type(operand.content)]

    def _described(self, operand: Operand) -> str:
        if operand.kind == "value" and isinstance(operand.content, list):
            return "the value is a list"
        subject = quoted(operand.content) if operand.kind == "attribute" else "the value"
        return f"{subject} is {TYPE_WORDS[self._type(operand) or 'text']}"
