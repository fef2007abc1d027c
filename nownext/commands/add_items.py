from typing import Annotated

import typer

from nownext.commands.options import BundleOut, PathOrUrl, reads_items
from nownext.workflows import open_items
from nownext_core.bundle.transfer import local_bundle, new_bundle
from nownext_core.errors import NownextError
from nownext_core.logs.options import ItemOptions
from nownext_core.util.folders import require_unused
from nownext_core.util.progress import counted
from nownext_core.util.urls import location


@reads_items
def add_items(
    bundle: Annotated[
        PathOrUrl, typer.Argument(metavar="BUNDLE", parser=location, help="One that was trained with --items.")
    ],
    items: Annotated[
        PathOrUrl, typer.Option(metavar="FILE", parser=location, help="The new items, or the whole catalogue.")
    ],
    out: BundleOut,
    exposure: Annotated[
        float | None,
        typer.Option(
            help="The new-item boost. List a new item this many times as often as the average one: 0.25 to 8."
            "  [default: BUNDLE's, or 2]"
        ),
    ] = None,
    text_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where the training's text model is now, if it has moved.")
    ] = None,
    charset: Annotated[str | None, typer.Option(help="The charset of delimited text.  [default: utf-8]")] = None,
    *,
    item_options: ItemOptions,
) -> None:
    """Write a bundle that also recommends new items, without training."""
    from nownext_export import adding

    with local_bundle(bundle) as source, new_bundle(out) as target:
        manifest = adding.growable_manifest(source)
        if target.resolve() == source.resolve():
            raise NownextError("A bundle never changes. Give --out a new folder, and swap that in.")
        require_unused(target)
        vocabulary = adding.read_vocabulary(source, manifest)
        known = adding.ids_of_rows(vocabulary)
        file = open_items(items, item_options.or_charset(charset), known, content=manifest.scorer.kind == "semantic")
        added = adding.add_items(source, vocabulary, file, target, exposure, text_model)
    print(
        f"Wrote {out}, version {added.version}: {added.trained:,} trained items and {added.added:,} added "
        f"({added.new:,} new, {added.recoded:,} changed), with a new-item boost of {added.boost:g}. "
        f"It has the file's {counted(len(file.catalogue), 'record')}."
    )
