"""Copying bundles to and from a URL. Object storage cannot rename, so the checksums say when a bundle is whole."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from nownext_core.bundle.manifest import MANIFEST, Manifest, broken, manifest_bytes, parse_manifest
from nownext_core.errors import NownextError
from nownext_core.util.folders import new_folder
from nownext_core.util.progress import working
from nownext_core.util.urls import Location, Url


def download_bundle(url: Url, target: Path, described: bytes) -> None:
    """`described` is the content of its manifest. The folder appears only if every file is right."""
    manifest = parse_manifest(described, url)
    listed = url.names()  # Empty on a web server that lists no folders.
    if listed and (absent := sorted(manifest.checksums.keys() - listed)):
        raise broken(url, f"{absent[0]} is missing")
    with new_folder(target) as draft:
        for name in manifest.checksums:
            (url / name).download(draft / name)
            if not is_whole(draft, manifest, name):
                raise broken(url, f"{name} does not match its checksum")
        (draft / MANIFEST).write_bytes(described)


def is_whole(folder: Path, manifest: Manifest, name: str) -> bool:
    with (folder / name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == manifest.checksums[name]


def manifests_at(models_dir: Url) -> dict[str, Manifest]:
    """Of the bundles directly under it, by their names."""
    files = [f"{name}/{MANIFEST}" for name in models_dir.names() if not name.startswith(".")]
    manifests = {}
    for file, content in models_dir.read_each(files).items():
        with suppress(NownextError):
            manifests[file.partition("/")[0]] = parse_manifest(content, models_dir)
    return manifests


def upload_bundle(folder: Path, url: Url) -> None:
    """The manifest goes last, so that nothing takes a part for a bundle."""
    with working("Uploading the bundle"):
        for file in sorted(folder.iterdir(), key=lambda file: file.name == MANIFEST):
            (url / file.name).upload(file)


@contextmanager
def local_bundle(bundle: Location) -> Iterator[Path]:
    """The folder itself, or a copy for the length of the block."""
    if isinstance(bundle, Path):
        yield bundle
        return
    with TemporaryDirectory(prefix="nownext-") as scratch:
        with working("Fetching the bundle"):
            download_bundle(bundle, Path(scratch, bundle.name), manifest_bytes(bundle))
        yield Path(scratch, bundle.name)


@contextmanager
def new_bundle(out: Location) -> Iterator[Path]:
    """The folder to write a bundle to. For a URL, it is uploaded after the block, over any upload that broke off."""
    if isinstance(out, Path):
        yield out
        return
    if (out / MANIFEST).read_small() is not None:
        raise NownextError(f"{out} already exists. Choose another --out, or remove it first.")
    with TemporaryDirectory(prefix="nownext-") as scratch:
        yield Path(scratch, "bundle")
        upload_bundle(Path(scratch, "bundle"), out)
