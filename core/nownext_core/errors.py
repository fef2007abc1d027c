"""The one exception that users are meant to see."""

from pydantic import ValidationError


class NownextError(Exception):
    """A mistake that the user can correct. The message names the cause and the fix."""


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the input."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ").replace("Value error, ", "")
        for problem in error.errors()
    )
