import inspect
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from nownext.commands.options import JournalPlace, JournalSpool, NoJournal, PathOrUrl, StoreUrl, with_parameters
from nownext_core.api.fields import NAME_PATTERN
from nownext_core.api.plans import MAX_ARMS
from nownext_core.data.times import DAY, parse_duration
from nownext_core.errors import NownextError
from nownext_core.util.urls import location
from nownext_service.settings import DEFAULT_JOURNAL, ServeSettings
from nownext_service.store import DEFAULT_STORE


def _option(name: str, text: str, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"NOWNEXT_{name.upper().replace('-', '_')}", help=text, **more)


def serve_settings(
    model: Annotated[
        list[str], _option("model", "A model, and an arm; the first is the control.", metavar="NAME=BUNDLE")
    ],
    weight: Annotated[list[str] | None, _option("weight", "An arm's weight.  [default: 1]", metavar="NAME=N")] = None,
    models_dir: Annotated[
        PathOrUrl | None,
        _option(
            "models-dir", "The folder or URL from which PUT /models loads bundles.", metavar="DIR", parser=location
        ),
    ] = None,
    download_dir: Annotated[
        Path | None,
        _option("download-dir", "For copies of bundles at URLs.  [default: a temporary one]", metavar="DIR"),
    ] = None,
    download_mb: Annotated[int, _option("download-mb", "Above this size, unused copies go.", min=0)] = 2000,
    store: StoreUrl = DEFAULT_STORE,
    journal: JournalPlace = DEFAULT_JOURNAL,
    no_journal: NoJournal = False,
    journal_spool: JournalSpool = DEFAULT_JOURNAL,
    keep_lists: Annotated[str, _option("keep-lists", "How long the journal keeps a list.", metavar="DURATION")] = "30d",
    host: Annotated[str, _option("host", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, _option("port", "0 takes any free port.", min=0, max=65535)] = 8000,
    workers: Annotated[int, _option("workers", "Processes; one for each core.", min=1)] = 1,
    threads: Annotated[int, _option("threads", "Threads for each model run.", min=1)] = 1,
    device: Annotated[Literal["cpu", "cuda", "cuda-fp16"], _option("device", "Where the model runs.")] = "cpu",
    no_auth: Annotated[bool, _option("no-auth", "Serve beyond loopback without keys.")] = False,
    max_queue: Annotated[int, _option("max-queue", "Requests in flight in a worker before 429.", min=1)] = 512,
    cache_mb: Annotated[int, _option("cache-mb", "For each model that was trained with a cache.", min=0)] = 1024,
    drain: Annotated[int, _option("drain", "Seconds to go on serving after SIGTERM.", min=0, max=3600)] = 0,
    access_log: Annotated[bool, _option("access-log", "Log every request, not only failures.")] = False,
    root_path: Annotated[
        str | None, _option("root-path", "A proxy's prefix, such as /recs, or / for none.", metavar="PATH")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, _option("allow-origin", "A site whose pages may call the API.", metavar="https://HOST")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _option("allow-host", "Without keys, answer only to localhost and these.", metavar="NAME")
    ] = None,
    allow_images: Annotated[
        list[str] | None,
        _option("allow-images", "A site from which the console shows items' pictures.", metavar="https://HOST"),
    ] = None,
    expire_idle: Annotated[
        str | None, _option("expire-idle", "Remove users with no event for this long, such as 90d.", metavar="DURATION")
    ] = None,
) -> ServeSettings:
    """Check the flags of `serve`. `up` has most of them too."""
    models = {name: location(folder) for name, folder in _pairs("--model", "NAME=BUNDLE", model).items()}
    if len(models) > MAX_ARMS:
        raise NownextError(f"--model is given {len(models)} times, and an experiment has {MAX_ARMS} arms at most.")
    if isinstance(models_dir, Path) and not models_dir.is_dir():
        raise NownextError(f"--models-dir {models_dir} is not a folder.")
    return ServeSettings(
        models=models,
        weights=_weights(_pairs("--weight", "NAME=N", weight or []), list(models)),
        models_dir=models_dir,
        download_dir=download_dir and download_dir.expanduser(),
        download_mb=download_mb,
        drain=drain,
        store=store,
        journal=None if no_journal else journal,
        journal_spool=journal_spool,
        keep_lists=_days_or_more("--keep-lists", keep_lists, 2, "leave too few lists for live quality"),
        host=host,
        port=port,
        workers=workers,
        threads=threads,
        device=device,
        no_auth=no_auth,
        max_queue=max_queue,
        cache_mb=cache_mb,
        access_log=access_log,
        root_path=None if root_path is None else _root_path(root_path),
        origins=[_origin("--allow-origin", text) for text in allow_origin or ()],
        image_origins=[_origin("--allow-images", text) for text in allow_images or ()],
        hosts=[_host(text) for text in allow_host or ()],
        expire_idle=None
        if expire_idle is None
        else _days_or_more("--expire-idle", expire_idle, 1, "remove nearly every history"),
    )


def serve(**flags: Any) -> None:
    """Serve recommendations over HTTP. Keys come from NOWNEXT_API_KEY and NOWNEXT_ADMIN_KEY."""
    from nownext_service import server

    server.serve(serve_settings(**flags))


with_parameters(serve, list(inspect.signature(serve_settings).parameters.values()))


def _root_path(text: str) -> str:
    if not re.fullmatch(r"(/?[\w.~-]+(/[\w.~-]+)*)?/?", text, re.ASCII):
        raise NownextError(f"--root-path {text} must be a path such as /recs.")
    return f"/{text.strip('/')}".rstrip("/")


def _origin(flag: str, text: str) -> str:
    """As a browser writes it."""
    origin = text.lower().removesuffix("/")
    if not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]+)?", origin):
        raise NownextError(f"{flag} {text} must name one site, such as https://shop.example, with no path.")
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")


def _host(text: str) -> str:
    name = text.lower()
    if not re.fullmatch(r"[a-z0-9._-]+|\[[0-9a-f:]+\]", name):
        raise NownextError(f"--allow-host {text} must be one name or address, such as nownext, with no port.")
    return name.strip("[]")


def _days_or_more(flag: str, text: str, days: int, harm: str) -> int:
    try:
        milliseconds = parse_duration(text)
    except ValueError as error:
        raise NownextError(f"{flag}: {error}.") from None
    if milliseconds < days * DAY:
        raise NownextError(f"{flag} {text} would {harm}. Give {days}d or more; m is minutes.")
    return milliseconds


def _pairs(flag: str, form: str, given: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        name, _, value = text.partition("=")
        if not (value and re.fullmatch(NAME_PATTERN, name)):
            raise NownextError(f"{flag} {text} must be {form}, with a name of letters, digits, '.', '_' and '-'.")
        if name in pairs:
            raise NownextError(f"{flag} names {name} twice.")
        pairs[name] = value
    return pairs


def _weights(given: dict[str, str], models: list[str]) -> dict[str, float]:
    weights = dict.fromkeys(models, 1.0)
    for name, text in given.items():
        if name not in models:
            raise NownextError(f"--weight names {name}, which is not a --model.")
        try:
            weights[name] = float(text)
        except ValueError:
            weights[name] = math.nan
        if not 0 <= weights[name] <= 1e9:
            raise NownextError(f"--weight {name}={text} must be a number from 0 to 1e9.")
    if not any(weights.values()):
        raise NownextError("At least one --weight must be above 0.")
    return weights
