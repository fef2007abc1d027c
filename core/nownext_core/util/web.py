"""Fetching one file from a web server."""

from pathlib import Path

import httpx

from nownext_core.util.folders import naming_a_full_disk
from nownext_core.util.urls import StorageError, Url

_SILENT_SECONDS = 120  # A shop may make its feed only when it is asked for.


def download(url: Url, target: Path) -> None:
    """Write the whole file, or raise StorageError. No message shows the URL's query, which may hold a key."""
    try:
        with httpx.stream("GET", url.text, follow_redirects=True, timeout=_SILENT_SECONDS) as reply:
            if reply.status_code != httpx.codes.OK:
                raise StorageError(f"Cannot read {url}: the server answered {reply.status_code} {reply.reason_phrase}.")
            with naming_a_full_disk(target), target.open("wb") as file:
                try:
                    file.writelines(reply.iter_bytes())
                except (httpx.TransportError, httpx.DecodingError):
                    raise StorageError(f"Cannot read {url}: the download was cut short.") from None
    except httpx.ConnectError as error:
        raise StorageError(f"Cannot read {url}: no connection could be made ({error}).") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise StorageError(f"Cannot read {url}: it failed with {type(error).__name__}.") from None
