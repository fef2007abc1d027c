"""Reading the versioned JSON file that describes a run or a bundle."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from nownext_core.errors import NownextError, describe_invalid

Description = TypeVar("Description", bound=BaseModel)


def require_known_format(subject: str, found: object, known: int) -> None:
    if found != known:
        raise NownextError(
            f"{subject} has format version {found}, and this nownext reads version {known}. Upgrade nownext to open it."
        )


def read_description(file: Path, schema: type[Description], kind: str, format_version: int) -> Description:
    folder = file.parent
    if not file.is_file():
        cause = f"it has no {file.name}" if folder.is_dir() else "there is no such folder"
        raise NownextError(f"{folder} is not a {kind}: {cause}.")
    try:
        content = json.loads(file.read_bytes())
        require_known_format(f"The {kind} {folder}", content["format_version"], format_version)
        return schema.model_validate(content)
    except ValidationError as error:
        raise NownextError(f"The {kind} {folder} is broken: {file.name}: {describe_invalid(error)}.") from None
    except (ValueError, KeyError, TypeError):
        raise NownextError(f"The {kind} {folder} is broken: {file.name} is unreadable.") from None
