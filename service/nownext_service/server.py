"""Starting uvicorn, after everything that can be wrong has been checked in one place."""

import asyncio
import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from nownext_core.bundle.bundle import Bundle
from nownext_core.errors import NownextError
from nownext_service.http.app import create_app
from nownext_service.http.auth import Auth
from nownext_service.http.protocol import Protocol
from nownext_service.http.public.access import PublicAccess
from nownext_service.journal.ownership import Journals
from nownext_service.logs import LOGGING, log
from nownext_service.models.sources import BundleSources
from nownext_service.settings import ServeSettings
from nownext_service.store import open_store
from nownext_service.store.base import StoreError, WrongStoreError
from nownext_service.worker.empty_store import new_store_notice

_WORKER_SETTINGS = "_NOWNEXT_WORKER_SETTINGS"
_UVICORN: dict[str, Any] = {
    "log_config": LOGGING,
    "access_log": False,  # Its lines would hold query strings, and so user ids.
    "proxy_headers": False,
    "server_header": False,
    "http": Protocol,
    "ws": "none",
    "timeout_keep_alive": 75,  # Longer than load balancers keep an idle connection.
    "timeout_graceful_shutdown": 20,
    "timeout_worker_healthcheck": 300,  # Loading a large model holds the interpreter.
}


class _Supervisor(Multiprocess):
    """uvicorn's supervisor, changed to notice a dead worker at once."""

    def keep_subprocess_alive(self) -> None:
        # While we hold the worker's end of its pipe, a death during a health check goes unseen until the timeout.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()


def require_valid(settings: ServeSettings) -> None:
    """Raise an error for wrong keys, or a journal that cannot be written."""
    Auth(settings)
    PublicAccess(settings)
    if settings.journal:
        Journals(settings.journal, settings.journal_spool).require_usable()


def serve(settings: ServeSettings, listening: Callable[[str], None] | None = None) -> None:
    require_valid(settings)
    notice = new_store_notice(settings.store)
    asyncio.run(_check_store(settings.store))
    with (
        listen(settings.host, settings.port) as listener,
        tempfile.TemporaryDirectory(prefix="nownext-") as folder,
    ):
        settings = settings.model_copy(update={"download_dir": settings.download_dir or Path(folder, "bundles")})
        options = {**_UVICORN, "timeout_lame_duck": settings.drain}
        if settings.workers == 1:
            config = uvicorn.Config(create_app(settings), **options)
        else:
            for bundle in BundleSources(settings).fetch_at_start().values():
                Bundle(bundle, settings.device)
            shared = settings.model_copy(update={"metrics_folder": Path(folder)})
            os.environ[_WORKER_SETTINGS] = shared.model_dump_json()
            config = uvicorn.Config(f"{__name__}:worker_app", factory=True, workers=settings.workers, **options)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        if notice:
            log.warning(notice)
        listening(url) if listening else log.info("Serving %s on %s", ", ".join(settings.models), url)
        with suppress(KeyboardInterrupt):
            if settings.workers == 1:
                uvicorn.Server(config).run([listener])
            else:
                _Supervisor(config, sockets=[listener]).run()


def worker_app() -> ASGIApp:
    return create_app(ServeSettings.model_validate_json(os.environ[_WORKER_SETTINGS]))


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such address"
        raise NownextError(f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


async def _check_store(url: str) -> None:
    """A store of the wrong kind stops the start. A Redis that is merely down does not."""
    try:
        async with open_store(url, timeout=0.5):
            pass
    except StoreError as error:
        if url.startswith("sqlite:") or isinstance(error, WrongStoreError):
            raise
