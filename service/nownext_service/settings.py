"""What `serve` was told. Workers get it through the environment; keys never pass through here."""

from pathlib import Path

from pydantic import BaseModel, Field

from nownext_core.data.times import DAY
from nownext_core.model.runtime import Device
from nownext_core.util.urls import Location
from nownext_service.store import DEFAULT_STORE

DEFAULT_JOURNAL = Path("nownext-journal")
KEEP_LISTS = 30 * DAY


class ServeSettings(BaseModel):
    """The options of `serve`."""

    models: dict[str, Location]
    weights: dict[str, float] = {}
    models_dir: Location | None = None
    download_dir: Path | None = None  # `serve` gives it a temporary one.
    download_mb: int = 2000
    store: str = Field(default=DEFAULT_STORE, repr=False)
    journal: Location | None = None
    journal_spool: Path = DEFAULT_JOURNAL
    keep_lists: int = KEEP_LISTS
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    threads: int = 1
    device: Device = "cpu"
    no_auth: bool = False
    max_queue: int = 512
    cache_mb: int = 1024
    drain: float = 0
    access_log: bool = False
    expire_idle: int | None = None
    root_path: str | None = None  # Without a slash at its end. None if there is no proxy.
    origins: list[str] = []
    hosts: list[str] = []
    image_origins: list[str] = []
    metrics_folder: Path | None = None  # Set when several workers have to add up their metrics.
