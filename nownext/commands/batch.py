import asyncio
import json
import os
from collections import Counter
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError

from nownext.commands.options import PathOrUrl, RecordsOut, StoreUrl
from nownext_core.api.fields import MAX_K
from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.transfer import local_bundle
from nownext_core.data.times import format_time, now, parse_time
from nownext_core.errors import NownextError, describe_invalid
from nownext_core.util.urls import location
from nownext_service.store import DEFAULT_STORE, open_store


def batch(
    bundle: Annotated[PathOrUrl, typer.Argument(metavar="BUNDLE", parser=location)],
    out: RecordsOut,
    store: StoreUrl = DEFAULT_STORE,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="ISO 8601 with an offset, or a Unix number.  [default: now]")
    ] = None,
    k: Annotated[int | None, typer.Option(min=1, max=MAX_K, help="Items for each user.  [default: 10]")] = None,
    target_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="The type of event to predict.  [default: the model's first]")
    ] = None,
    scenario: Annotated[str | None, typer.Option(metavar="NAME", help="Follow this stored scenario's rules.")] = None,
    params: Annotated[
        str | None, typer.Option(metavar="JSON", help="""The scenario's parameters, as in '{"shop": "leeds"}'.""")
    ] = None,
    device: Annotated[Literal["cpu", "cuda", "cuda-fp16"], typer.Option(help="Where the model runs.")] = "cpu",
) -> None:
    """Write every user's list for one time, as for tomorrow's mail."""
    from nownext_core.bundle.bundle import Bundle
    from nownext_core.recommend.recommender import Recommender
    from nownext_service.offline.writing import write_lists

    try:
        time = now() if at is None else parse_time(at)
    except ValueError as error:
        raise NownextError(f"--at {error}.") from None
    given = {"at": time, "k": k, "target_type": target_type, "scenario": scenario, "params": _params(params, scenario)}
    # They are checked already.
    options = RecommendOptions().model_copy(update={name: value for name, value in given.items() if value is not None})
    with local_bundle(bundle) as folder:
        recommender = Recommender(Bundle(folder, device, threads=min(os.cpu_count() or 1, 8)))
    if target_type and not recommender.card.event_types.can_predict(target_type):
        raise NownextError(f"This model cannot predict the type {target_type}. Leave out --target-type.")

    async def work() -> Counter[str]:
        async with open_store(store, create=False) as opened:
            return await write_lists(opened, recommender, options, out)

    tally = asyncio.run(work())
    print(f"Wrote {tally.total():,} lists for {format_time(time)} to {out}; {tally['popular']:,} are popular items.")


def _params(text: str | None, scenario: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    if scenario is None:
        raise NownextError("--params needs --scenario.")
    try:
        return RecommendOptions(params=json.loads(text)).params
    except ValidationError as error:
        raise NownextError(f"--{describe_invalid(error)}.") from None
    except ValueError:
        raise NownextError("""--params must be a JSON object, such as '{"shop": "leeds"}'.""") from None
