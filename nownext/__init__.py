"""nownext: next-item recommendations that know what time it is.

The public names are those in `__all__` here and in `nownext.client`. docs/python.md describes them.
"""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nownext.api.recommender import Recommender
    from nownext.api.training import Run, load_run, train
    from nownext_core.errors import NownextError

__all__ = ["NownextError", "Recommender", "Run", "__version__", "load_run", "train"]
__version__ = metadata.version("nownext")

# Imported on first use, so that a program that only needs the client does not load ONNX Runtime.
_MODULES = {
    "NownextError": "nownext_core.errors",
    "Recommender": "nownext.api.recommender",
    **dict.fromkeys(("Run", "load_run", "train"), "nownext.api.training"),
}

if not TYPE_CHECKING:  # A type checker would take every misspelt name for valid.

    def __getattr__(name: str) -> Any:
        if name == "client":
            return import_module("nownext.client")
        if name not in _MODULES:
            raise AttributeError(f"module 'nownext' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
