"""Who may call what."""

import base64
import hmac
import ipaddress
import os
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from nownext_core.errors import NownextError
from nownext_service.errors import ApiError
from nownext_service.http.keys import Key
from nownext_service.settings import ServeSettings

API_KEY, ADMIN_KEY = "NOWNEXT_API_KEY", "NOWNEXT_ADMIN_KEY"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def bearer_key(headers: Mapping[bytes, bytes]) -> bytes:
    return _credentials(headers, b"bearer")


def _write_key(headers: Mapping[bytes, bytes]) -> bytes:
    """Return the user name of Basic authentication that has no password."""
    try:
        return base64.b64decode(_credentials(headers, b"basic")).removesuffix(b":")
    except ValueError:
        return b""


def _credentials(headers: Mapping[bytes, bytes], wanted_scheme: bytes) -> bytes:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    return credentials.strip() if scheme.lower() == wanted_scheme else b""


class Auth:
    """Checks a request's key. Where no key is set, it refuses requests from other sites' pages."""

    def __init__(self, settings: ServeSettings) -> None:
        host, no_auth = settings.host, settings.no_auth
        self._api_key, self._admin_key = (os.environ.get(name, "").strip().encode() for name in (API_KEY, ADMIN_KEY))
        if not (is_loopback(host) or no_auth or (self._api_key and self._admin_key)):
            raise NownextError(
                f"Other machines can reach {host}. Set both {API_KEY} and {ADMIN_KEY}, "
                "or pass --no-auth if something else guards the port."
            )
        if self._api_key and self._api_key == self._admin_key:
            raise NownextError(f"{API_KEY} and {ADMIN_KEY} must differ, or every caller is an admin.")
        self._hosts = set(settings.hosts)
        self._any_host = no_auth and not settings.hosts
        self._has_proxy = settings.root_path is not None
        self._origins = {origin.encode() for origin in settings.origins}

    def check(self, needed: Key, headers: Mapping[bytes, bytes]) -> None:
        if needed is Key.NONE:
            return
        needs_admin = needed is Key.ADMIN
        if not (self._api_key or (needs_admin and self._admin_key)):
            self._refuse_foreign_pages(headers, needs_admin)
            return
        key = bearer_key(headers) or (_write_key(headers) if needed is Key.WRITE else b"")
        is_caller, is_admin = (bool(key) and hmac.compare_digest(key, own) for own in (self._api_key, self._admin_key))
        if not (is_caller or is_admin):
            how = "the write key" if needed is Key.WRITE else "Authorization: Bearer KEY"
            raise ApiError(401, "unauthorized", f"Send a valid key, as {how}.")
        if needs_admin and not is_admin:
            raise ApiError(403, "forbidden", f"This route needs the key in {ADMIN_KEY}.")

    def looks_in_body(self, needed: Key, headers: Mapping[bytes, bytes]) -> bool:
        """Some of Segment's SDKs send their key only as the body's `writeKey`."""
        return needed is Key.WRITE and bool(self._api_key) and b"authorization" not in headers

    def check_body(self, body: object) -> None:
        key = body.get("writeKey") if isinstance(body, dict) else None
        sent = key.encode(errors="replace") if isinstance(key, str) else b""
        self.check(Key.WRITE, {b"authorization": b"Bearer " + sent})

    def _refuse_foreign_pages(self, headers: Mapping[bytes, bytes], needs_admin: bool) -> None:
        """Without a key, any page open in a browser on this machine could otherwise call us."""
        is_allowed = self._is_from_our_page(headers) or (not needs_admin and headers.get(b"origin") in self._origins)
        # A page can point its own name at 127.0.0.1, and then counts as the same origin.
        name, is_local = _host_name(headers.get(b"host", b"localhost"))
        if not (is_allowed and (self._any_host or is_local or name in self._hosts)):
            raise ApiError(
                403,
                "foreign_request",
                "With no key set, other sites and host names are refused. "
                f"Use localhost, name the host with --allow-host, or set {API_KEY}. "
                "Behind a proxy, pass --root-path, and let the proxy send X-Forwarded-Host.",
            )

    def _is_from_our_page(self, headers: Mapping[bytes, bytes]) -> bool:
        """True for a program too, which sends neither of these headers."""
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site", b"none")
        if site not in (b"none", b"same-origin"):
            return False
        if origin is None or (page := origin.partition(b"://")[2]) == headers.get(b"host", b"localhost"):
            return True
        forwarded = headers.get(b"x-forwarded-host")
        return self._has_proxy and (site == b"same-origin" or (bool(page) and page == forwarded))


@lru_cache(maxsize=16)
def _host_name(host: bytes) -> tuple[str, bool]:
    """Return a Host header's name, in lower case and without the port, and whether that is loopback."""
    try:
        name = urlsplit("//" + host.decode()).hostname or ""
    except ValueError:
        name = ""
    return name, is_loopback(name)
