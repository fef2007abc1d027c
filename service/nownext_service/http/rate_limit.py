"""Limiting how much each client address may send."""

from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from time import monotonic

from cachetools import LRUCache

from nownext_service import limits

Network = IPv4Network | IPv6Network


class RateLimit:
    """Gives each client so many calls a minute, which it may use at once. It remembers only the latest clients."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = monotonic) -> None:
        self._seconds_a_call = 60 / per_minute
        self._clock = clock
        self._paid_until: LRUCache[str, float] = LRUCache(limits.RATE_LIMITED_CLIENTS)

    def allows(self, client: str, calls: int = 1) -> bool:
        """Count the calls, if the client has so many left."""
        time = self._clock()
        paid_until = max(self._paid_until.get(client, time), time) + calls * self._seconds_a_call
        if paid_until - time > 60 + self._seconds_a_call / 2:  # The half call is for rounding errors.
            return False
        self._paid_until[client] = paid_until
        return True


def client_of(peer: str, forwarded_for: str, proxies: Sequence[Network]) -> str:
    """Return the nearest address that is not a proxy's. For IPv6 it is the /64 network, which one household has.

    Each proxy adds the address that called it to X-Forwarded-For. All before that is only the caller's word.
    """
    address = _parse(peer)
    for text in reversed(forwarded_for.split(",")):
        if address is None or (address.is_global and not any(address in network for network in proxies)):
            break
        if (caller := _parse(text)) is None:
            break
        address = caller
    return str(IPv6Network((int(address), 64), strict=False) if isinstance(address, IPv6Address) else address)


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    host = text.strip()
    if host.startswith("[") or host.count(":") == 1:  # Some load balancers add the port.
        host = host.removeprefix("[").rpartition("]" if "]" in host else ":")[0]
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
