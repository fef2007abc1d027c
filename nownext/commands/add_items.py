from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.options import reads_items
from nownext.workflows import open_items
from nownext_core.bundle.manifest import read_checked
from nownext_core.errors import NownextError
from nownext_core.logs.options import ItemOptions
from nownext_core.model.vocabulary import KnownIds
from nownext_core.util.folders import require_unused


@reads_items
def add_items(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="One that was trained with --items.")],
    items: Annotated[Path, typer.Option(metavar="FILE", help="The new items, or the whole catalogue.")],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder to write.")],
    exposure: Annotated[
        float | None,
        typer.Option(
            help="List a new item this many times as often as the average one: 0.25 to 8.  [default: BUNDLE's, or 2]"
        ),
    ] = None,
    text_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the training's text model is now, if it has moved.")
    ] = None,
    charset: Annotated[str | None, typer.Option(help="utf-8, utf-16 or latin-1.  [default: utf-8]")] = None,
    *,
    item_options: ItemOptions,
) -> None:
    """Write a bundle that also recommends new items, without training."""
    from nownext_export import adding

    manifest = adding.growable_manifest(bundle)
    if out.resolve() == bundle.resolve():
        raise NownextError("A bundle never changes. Give --out a new folder, and swap that in.")
    require_unused(out)
    known = KnownIds.model_validate_json(read_checked(bundle, manifest, manifest.items)).ids
    file = open_items(items, item_options.or_charset(charset), known, content=manifest.scorer.kind == "semantic")
    added = adding.add_items(bundle, file, out, exposure, text_model)
    print(
        f"Wrote {out}, version {added.version}: {added.trained:,} trained items and {added.added:,} added "
        f"({added.new:,} new, {added.recoded:,} changed), at exposure {added.exposure:g}"
    )
