"""Who may call what."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from nownext_core.errors import NownextError
from nownext_service.errors import ApiError
from nownext_service.http.keys import Key

API_KEY, ADMIN_KEY = "NOWNEXT_API_KEY", "NOWNEXT_ADMIN_KEY"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Auth:
    """Checks a request's key. Where no key is set, it refuses requests from other sites' pages."""

    def __init__(self, host: str, no_auth: bool) -> None:
        self._api_key, self._admin_key = (os.environ.get(name, "").strip().encode() for name in (API_KEY, ADMIN_KEY))
        if not (is_loopback(host) or no_auth or (self._api_key and self._admin_key)):
            raise NownextError(
                f"Other machines can reach {host}. Set both {API_KEY} and {ADMIN_KEY}, "
                "or pass --no-auth if something else guards the port."
            )
        if self._api_key and self._api_key == self._admin_key:
            raise NownextError(f"{API_KEY} and {ADMIN_KEY} must differ, or every caller is an admin.")
        self._any_host = no_auth

    def check(self, needed: Key, headers: Mapping[bytes, bytes]) -> None:
        if needed is Key.NONE:
            return
        needs_admin = needed is Key.ADMIN
        if not (self._api_key or (needs_admin and self._admin_key)):
            self._refuse_foreign_pages(headers)
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        is_caller, is_admin = (bool(key) and hmac.compare_digest(key, own) for own in (self._api_key, self._admin_key))
        if not (is_caller or is_admin):
            raise ApiError(401, "unauthorized", "Send a valid key, as Authorization: Bearer KEY.")
        if needs_admin and not is_admin:
            raise ApiError(403, "forbidden", f"This route needs the key in {ADMIN_KEY}.")

    def _refuse_foreign_pages(self, headers: Mapping[bytes, bytes]) -> None:
        """Without a key, any page open in a browser on this machine could otherwise call us."""
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
        if (
            (origin is not None and origin.partition(b"://")[2] != host)
            or headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin")
            # A page can point its own name at 127.0.0.1, and then counts as the same origin.
            or not (self._any_host or _names_loopback(host))
        ):
            raise ApiError(
                403,
                "foreign_request",
                f"With no key set, other sites and host names are refused. Use localhost, or set {API_KEY}.",
            )


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    except ValueError:
        return False
