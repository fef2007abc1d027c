"""Reading the versioned JSON file that describes a run or a bundle."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from nownext_core.errors import NownextError, describe_invalid

Description = TypeVar("Description", bound=BaseModel)


def require_known_format(subject: str, found: object, newest: int) -> None:
    """Every released version stays readable, so only a newer one is refused."""
    if type(found) is not int or found < 1:
        raise NownextError(f"{subject} is broken: {found!r} is not a format version.")
    if found > newest:
        raise NownextError(
            f"{subject} has format version {found}, and this nownext reads up to version {newest}. "
            "Upgrade nownext to open it."
        )


def read_description(file: Path, schema: type[Description], kind: str, newest: int) -> Description:
    """`schema` has to read every version up to `newest`: a field that a later one adds needs a default."""
    folder = file.parent
    if not file.is_file():
        cause = f"it has no {file.name}" if folder.is_dir() else "there is no such folder"
        raise NownextError(f"{folder} is not a {kind}: {cause}.")
    try:
        content = json.loads(file.read_bytes())
        require_known_format(f"The {kind} {folder}", content["format_version"], newest)
        return schema.model_validate(content)
    except ValidationError as error:
        raise NownextError(f"The {kind} {folder} is broken: {file.name}: {describe_invalid(error)}.") from None
    except (ValueError, KeyError, TypeError):
        raise NownextError(f"The {kind} {folder} is broken: {file.name} is unreadable.") from None
