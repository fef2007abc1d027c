"""A disk that is almost full."""

import resource
from contextlib import contextmanager


@contextmanager
def little_room():
    """A write past the limit fails as it does on a full disk. Yields the function that sets the limit."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
