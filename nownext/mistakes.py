"""Making one kind of error out of all that a user can get wrong."""

from collections.abc import Iterator
from contextlib import contextmanager

from nownext_core.errors import NownextError

_EXTRAS = {
    **dict.fromkeys(("torch", "onnxscript", "safetensors", "matplotlib", "scipy"), "train"),
    "sentence_transformers": "text",
    **dict.fromkeys(("fsspec", "s3fs"), "s3"),
}


def how_to_install(extra: str) -> str:
    return f"In nownext's source folder, run: pip install '.[{extra}]'"


@contextmanager
def plain_errors() -> Iterator[None]:
    """A file that cannot be used, or an extra that is not installed, becomes a NownextError."""
    try:
        yield
    except OSError as error:
        raise NownextError(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.") from error
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        raise NownextError(f"This needs {error.name}. {how_to_install(_EXTRAS[error.name])}") from None
