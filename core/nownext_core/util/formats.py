"""Reading the versioned JSON file that describes a run or a bundle."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from nownext_core.errors import NownextError, describe_invalid
from nownext_core.util.folders import require_local
from nownext_core.util.urls import Location, Url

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


def description_bytes(folder: Location, name: str, kind: str) -> bytes:
    if isinstance(folder, Url):
        content = (folder / name).read_small()
        cause = f"it has no {name}"
    else:
        require_local(folder)
        content = (folder / name).read_bytes() if (folder / name).is_file() else None
        cause = f"it has no {name}" if folder.is_dir() else "there is no such folder"
    if content is None:
        raise NownextError(f"{folder} is not a {kind}: {cause}.")
    return content


def read_description(file: Path, schema: type[Description], kind: str, newest: int) -> Description:
    content = description_bytes(file.parent, file.name, kind)
    return parse_description(content, f"The {kind} {file.parent}", file.name, schema, newest)


def parse_description(content: bytes, subject: str, name: str, schema: type[Description], newest: int) -> Description:
    """`schema` has to read every version up to `newest`: a field that a later one adds needs a default."""
    try:
        fields = json.loads(content)
        require_known_format(subject, fields["format_version"], newest)
        return schema.model_validate(fields)
    except ValidationError as error:
        raise NownextError(f"{subject} is broken: {name}: {describe_invalid(error)}.") from None
    except (ValueError, KeyError, TypeError):
        raise NownextError(f"{subject} is broken: {name} is unreadable.") from None
