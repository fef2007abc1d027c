"""Parsing a filter. The grammar is all that a filter can do."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken, v_args
from lark.visitors import Transformer

from nownext_core.errors import quoted

MAX_CHARACTERS = 4000
MAX_DEPTH = 32
MAX_CONDITIONS = 100

_GRAMMAR = r"""
?any: all (_OR all)*
?all: term (_AND term)*
?term: NOT term                                -> negation
     | OPEN any ")"                            -> group
     | operand COMPARISON operand              -> comparison
     | operand [NOT] _IN (operand | values)    -> membership
     | operand _IS [NOT] NULL                  -> missing
     | _IN_SET "(" operand ")"                 -> in_set
     | operand                                 -> truth
values: "(" [operand ("," operand)*] ")" | "[" [operand ("," operand)*] "]"
operand: NAME | QUOTED_NAME | PARAMETER | TEXT | NUMBER | TRUE | FALSE | NULL

_OR.2: /or\b/i
_AND.2: /and\b/i
NOT.2: /not\b/i
_IN.2: /in\b/i
_IS.2: /is\b/i
_IN_SET.2: /in_set\b/i
NULL.2: /null\b/i
TRUE.2: /true\b/i
FALSE.2: /false\b/i
OPEN: "("
COMPARISON: /<=|>=|!=|<>|==?|<|>/
NAME: /[^\W\d]\w*/
QUOTED_NAME: /"([^"]|"")+"/
PARAMETER: /:[^\W\d]\w*/
TEXT: /'([^']|'')*'/
NUMBER: /[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
%ignore /\s+/
"""
_SPELLINGS = {"==": "=", "<>": "!="}
_HINTS = {
    "'": "this quote is never closed. Inside text, write a quote twice: 'L''Oreal'.",
    '"': "this quote is never closed.",
    "&": "write and, not &.",
    "|": "write or, not |.",
    "!": "write not, or !=.",
}


class Mistake(Exception):
    """What is wrong with a filter, and at which character, counted from 0."""

    def __init__(self, place: int, problem: str, code: str = "invalid_filter") -> None:
        super().__init__(problem)
        self.place, self.code = place, code


class Operand(NamedTuple):
    """An attribute, a parameter or a value."""

    kind: Literal["attribute", "parameter", "value"]
    content: Any
    place: int


class Test(NamedTuple):
    """One condition, as it was written."""

    operator: str  # A comparison, "in" (one operand), "in values", "is null" or "in_set".
    operands: tuple[Operand, ...]


class Node(NamedTuple):
    """A part of a filter."""

    kind: Literal["any", "all", "not", "test"]
    parts: Any  # Nodes, one Node, or a Test.
    depth: int = 0
    conditions: int = 1


@lru_cache(maxsize=1024)
def parse(text: str) -> Node:
    """Raises Mistake."""
    if len(text) > MAX_CHARACTERS:
        raise Mistake(MAX_CHARACTERS, f"a filter has at most {MAX_CHARACTERS:,} characters. Pass long lists in params.")
    try:
        tree: Node = _parser()(text)
    except UnexpectedCharacters as error:
        place = error.pos_in_stream or 0
        raise Mistake(place, _HINTS.get(text[place], f"{quoted(text[place])} has no meaning here.")) from None
    except UnexpectedToken as error:
        at_end = error.token.type == "$END"
        found = "the filter ends too early" if at_end else f"{quoted(str(error.token))} does not fit here"
        raise Mistake(len(text) if at_end else _place(error.token), f"{found}.{_expected(error.expected)}") from None
    if tree.conditions > MAX_CONDITIONS:
        raise Mistake(0, f"a filter has at most {MAX_CONDITIONS} conditions. Use `in` with a list.")
    return tree


@cache
def _parser() -> Callable[[str], Any]:
    return Lark(_GRAMMAR, start="any", parser="lalr", lexer="basic", transformer=_Builder()).parse


def _expected(terminals: set[str]) -> str:
    if "NAME" in terminals:
        return " An attribute or a value should come next."
    return " `null` should come next." if "NULL" in terminals else " Check the brackets, and for a missing and or or."


def _place(token: Token) -> int:
    return token.start_pos or 0


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    """The parser calls these as it goes, without recursion, so deep nesting is refused before it can do harm."""

    def any(self, *parts: Node) -> Node:
        return Node("any", parts, max(part.depth for part in parts), sum(part.conditions for part in parts))

    def all(self, *parts: Node) -> Node:
        return self.any(*parts)._replace(kind="all")

    def negation(self, word: Token, part: Node) -> Node:
        return self.group(word, Node("not", part, part.depth, part.conditions))

    def group(self, opening: Token, part: Node) -> Node:
        if part.depth >= MAX_DEPTH:
            raise Mistake(_place(opening), f"brackets and `not` nest at most {MAX_DEPTH} deep.")
        return part._replace(depth=part.depth + 1)

    def comparison(self, left: Operand, sign: Token, right: Operand) -> Node:
        return Node("test", Test(_SPELLINGS.get(sign, str(sign)), (left, right)))

    def membership(self, left: Operand, negated: Token | None, right: Operand | list[Operand]) -> Node:
        node = Node("test", Test("in values", (left, *right)) if isinstance(right, list) else Test("in", (left, right)))
        return Node("not", node) if negated else node

    def missing(self, operand: Operand, negated: Token | None, _: Token) -> Node:
        node = Node("test", Test("is null", (operand,)))
        return Node("not", node) if negated else node

    def in_set(self, name: Operand) -> Node:
        return Node("test", Test("in_set", (name,)))

    def truth(self, operand: Operand) -> Node:
        return Node("test", Test("=", (operand, Operand("value", True, operand.place))))

    def values(self, *operands: Operand | None) -> list[Operand]:
        return [operand for operand in operands if operand]

    def operand(self, token: Token) -> Operand:
        place = _place(token)
        match token.type:
            case "NAME":
                return Operand("attribute", str(token), place)
            case "QUOTED_NAME":
                return Operand("attribute", token[1:-1].replace('""', '"'), place)
            case "PARAMETER":
                return Operand("parameter", token[1:], place)
            case "TEXT":
                return Operand("value", token[1:-1].replace("''", "'"), place)
            case "NUMBER":
                if not math.isfinite(number := float(token)):
                    raise Mistake(place, "this number is too large.")
                return Operand("value", int(number) if number.is_integer() and abs(number) < 2**53 else number, place)
        return Operand("value", {"TRUE": True, "FALSE": False, "NULL": None}[token.type], place)
