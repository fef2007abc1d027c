"""Turning redis-py's errors into ours. Its messages can quote a command, and so a user id, so none is passed on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from redis import exceptions

from nownext_service.store.base import StoreError, StoreFullError, StoreReadOnlyError, WrongStoreError

FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise _ours(error) from None


def is_read_only(error: BaseException) -> bool:
    return isinstance(error, exceptions.ReadOnlyError) or "-READONLY " in _reply(error)


def is_moving(error: BaseException) -> bool:
    """Whether a command failed because some of its keys have moved to another master, and others not yet."""
    return isinstance(error, exceptions.TryAgainError) or bool(re.search("TTL exhausted|non local key", _reply(error)))


def _reply(error: BaseException) -> str:
    """Redis 6.2 wraps an error inside a script in its own, so only the text tells the kind."""
    return str(error).rpartition(") of pipeline caused error: ")[2]


def _ours(error: BaseException) -> StoreError:
    # A cluster's client wraps the error that kept it from reading the layout.
    if isinstance(error, exceptions.RedisClusterException) and error.__cause__:
        error = error.__cause__
    text = _reply(error)
    if isinstance(error, exceptions.OutOfMemoryError) or "-OOM " in text:
        return StoreFullError("Redis is full. Raise its maxmemory, or lower the history cap.")
    if "MISCONF" in text:
        return StoreFullError("Redis cannot write to its disk. See its log.")
    if is_read_only(error):
        return StoreReadOnlyError("Redis is a replica, and takes no writes. --store must lead to the master.")
    if isinstance(error, exceptions.AuthenticationError):
        return StoreError("Redis refused the user or the password. Check --store.")
    if isinstance(error, exceptions.NoPermissionError) or "The user executing the script can't" in text:
        return StoreError("Redis refused the user a command or a key. docs/operations.md has the ACL that it needs.")
    if isinstance(error, exceptions.MovedError | exceptions.ClusterCrossSlotError):
        return WrongStoreError("This Redis is a cluster. Start --store with redis+cluster:// or rediss+cluster://.")
    if re.search("cluster support disabled|Cluster mode is not enabled", text):
        return WrongStoreError("This Redis is not a cluster. Start --store with redis:// or rediss://.")
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return StoreError("Redis's certificate is not trusted. Add ?ssl_ca_certs=FILE to --store.")
    return StoreError(f"Redis did not answer ({type(error).__name__}). Check that it is running, and check --store.")
