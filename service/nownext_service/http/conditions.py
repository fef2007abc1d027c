"""Conditional writes (RFC 9110, section 13), so that one writer does not undo another's change."""

from typing import Annotated

from fastapi import Header

from nownext_service.errors import ApiError

IfMatch = Annotated[list[str] | None, Header(description="An ETag from GET. If it is stale, the change is refused")]
IfNoneMatch = Annotated[list[str] | None, Header(description="With *, the change is refused if there is one already")]


def etag(tag: str) -> dict[str, str]:
    return {"ETag": f'"{tag}"'}


def require_match(if_match: list[str] | None, tag: str | None) -> None:
    """Refuse the request unless If-Match, if it was sent, names the present state. Without one, `tag` is None."""
    if if_match is not None and not _names(if_match, tag):
        raise ApiError(412, "stale_revision", "It has changed since it was read. Read it again.", "If-Match")


def require_no_match(if_none_match: list[str] | None, tag: str | None) -> None:
    if if_none_match is not None and _names(if_none_match, tag):
        raise ApiError(412, "already_exists", "There is one already. Read it, and send If-Match.", "If-None-Match")


def _names(headers: list[str], tag: str | None) -> bool:
    # A proxy that compresses a reply puts W/ before its ETag. It still names the same state.
    sent = {part.strip().removeprefix("W/").strip('"') for header in headers for part in header.split(",")}
    return tag is not None and not sent.isdisjoint((tag, "*"))
