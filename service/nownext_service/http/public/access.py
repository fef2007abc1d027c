"""Which requests come from a web page, whether they may pass, and whom they may act for."""

import os
import re
from collections.abc import Mapping
from ipaddress import ip_network
from urllib.parse import parse_qs

import jwt
from starlette.types import Scope

from nownext_core.data.events import is_placeholder, parse_id
from nownext_core.errors import NownextError
from nownext_service.errors import ApiError
from nownext_service.http.auth import ADMIN_KEY, API_KEY, Auth, bearer_key
from nownext_service.http.keys import Key
from nownext_service.http.rate_limit import Network, RateLimit, client_of
from nownext_service.settings import ServeSettings

PUBLIC_KEY = "NOWNEXT_PUBLIC_KEY"
USER_SECRET = "NOWNEXT_USER_SECRET"
PUBLIC_FIELDS = "NOWNEXT_PUBLIC_FIELDS"
PUBLIC_RATE = "NOWNEXT_PUBLIC_RATE"
TRUSTED_PROXIES = "NOWNEXT_TRUSTED_PROXIES"

_DEFAULT_FIELDS = "price,sale_price,brand,link,url,image,image_link,image_url,parent_id"
_DEFAULT_RATE = 600
_SHORTEST_SECRET = 32  # Anyone who has a token can try secrets against it, as fast as they like.
_LATEST_EXPIRY = 1e11  # A later one is in milliseconds, and would never come.
_VISITOR_ID = re.compile(r"nnv_[0-9a-f]{32}")  # As nownext.js makes it. Nobody can guess one.


class PublicAccess:
    """The rules for web pages. A server without an API key takes any public key, so that a trial needs none."""

    def __init__(self, settings: ServeSettings) -> None:
        self._key = _variable(PUBLIC_KEY)
        self._secret = _variable(USER_SECRET)
        self._has_keys = bool(_variable(API_KEY))
        if self._key and not self._has_keys:
            raise NownextError(f"{PUBLIC_KEY} needs {API_KEY} too, or a page could do more by sending no key.")
        if self._key and self._key in (_variable(API_KEY), _variable(ADMIN_KEY), self._secret):
            raise NownextError(f"Everyone can read {PUBLIC_KEY}, so it must differ from the other keys and the secret.")
        if 0 < len(self._secret) < _SHORTEST_SECRET:
            raise NownextError(f"{USER_SECRET} needs {_SHORTEST_SECRET} characters. Make it with: openssl rand -hex 32")
        self._auth = Auth(settings)
        self._origins = {origin.encode() for origin in settings.origins}
        self._fields = {name.strip().casefold() for name in (_variable(PUBLIC_FIELDS) or _DEFAULT_FIELDS).split(",")}
        self._rate_limit = RateLimit(_rate())
        self._proxies = _proxies()

    def is_from_page(self, scope: Scope, headers: Mapping[bytes, bytes]) -> bool:
        """The key may be in the address, because a header would cost the browser a second request."""
        query = scope["query_string"]
        keys = parse_qs(query.decode("latin-1"), keep_blank_values=True).get("key", []) if b"key=" in query else []
        if not self._has_keys:
            return bool(keys)
        return bool(self._key) and (self._key in keys or self._key.encode() == bearer_key(headers))

    def admit(self, scope: Scope, headers: Mapping[bytes, bytes]) -> None:
        if not self._has_keys:
            self._auth.check(Key.API, headers)
        elif headers.get(b"origin") not in self._origins:
            raise ApiError(403, "foreign_request", "The public key works only from the sites of --allow-origin.")
        self.count(scope, 1)

    def count(self, scope: Scope, calls: int) -> None:
        forwarded_for = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
        client = client_of((scope["client"] or [""])[0], forwarded_for.decode("latin-1"), self._proxies)
        if not self._rate_limit.allows(client, calls):
            raise ApiError(429, "rate_limited", "This address has sent too much. Retry shortly.")

    def shows(self, attribute: str) -> bool:
        return attribute.casefold() in self._fields

    def signed_in_user(self, token: object) -> str:
        """Return the user that a `user_token` names."""
        if not self._secret:
            raise _invalid_token(f"The server has no {USER_SECRET}.")
        if not (isinstance(token, str) and token.isascii()):
            raise _invalid_token("It must be a JWT.")
        try:
            # An id may be a number, and the shop's clock may be ahead of ours.
            claims = jwt.decode(
                token, self._secret, ["HS256"], {"require": ["sub", "exp"], "verify_sub": False, "verify_iat": False}
            )
        except jwt.ExpiredSignatureError:
            raise _invalid_token("It has expired.") from None
        except jwt.InvalidTokenError:
            raise _invalid_token(f"It must be a JWT with sub and exp, signed by HS256 with {USER_SECRET}.") from None
        if int(claims["exp"]) > _LATEST_EXPIRY:
            raise _invalid_token("Its exp must be in seconds.")
        try:
            user_id = parse_id(claims["sub"])
        except ValueError as error:
            raise _invalid_token(f"Its sub {error}.") from None
        if is_placeholder(user_id):
            raise _invalid_token("Its sub is a placeholder, such as undefined.")
        return user_id


def own_id(claimed: object, signed_in: str | None, field: str = "user_id") -> str:
    """Return the id that a page acts for: that of its token, or else the visitor id that it claims."""
    if signed_in is None and isinstance(claimed, str) and _VISITOR_ID.fullmatch(claimed):
        return claimed
    if signed_in is not None and (claimed is None or str(claimed) == signed_in):
        return signed_in
    detail = f"With the public key, {field} must be a visitor id of nownext.js, or the user of user_token."
    raise ApiError(403, "forbidden_user", detail, field)


def _invalid_token(cause: str) -> ApiError:
    return ApiError(401, "invalid_token", f"user_token is not accepted. {cause}", "user_token")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _rate() -> int:
    text = _variable(PUBLIC_RATE) or str(_DEFAULT_RATE)
    if not (text.isdecimal() and int(text)):
        raise NownextError(f"{PUBLIC_RATE} must be a number of lists and events a minute, such as {_DEFAULT_RATE}.")
    return int(text)


def _proxies() -> list[Network]:
    try:
        return [ip_network(text, strict=False) for text in _variable(TRUSTED_PROXIES).replace(",", " ").split()]
    except ValueError as error:
        raise NownextError(f"{TRUSTED_PROXIES} must list networks, such as 203.0.113.0/24: {error}.") from None
