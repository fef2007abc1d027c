"""A --models-dir that a test may change."""

import shutil

from nownext_core.bundle.manifest import read_manifest
from support.processes import eventually


class Shelf:
    """Copies of bundles, by name."""

    def __init__(self, folder, **bundles):
        self.folder = folder / "shelf"
        self.versions = {}
        for name, bundle in bundles.items():
            self.versions[name] = read_manifest(shutil.copytree(bundle, self.folder / name)).version

    def flags(self, bundle, store):
        """Those of a server whose model `a` starts as this bundle."""
        return "--model", f"a={self.folder / bundle}", "--models-dir", self.folder, "--store", store

    def damage(self, name):
        (self.folder / name / "encoder.onnx").write_bytes(b"damaged")

    def served_by(self, server):
        version = server.recommend(history=[], model="a")["model_version"]
        return next(name for name, own in self.versions.items() if own == version)

    def swap(self, server, name):
        """Return when the store knows that the swap has worked."""
        server.ask("PUT", "/models/a", {"bundle": name})
        eventually(lambda: [swap["bundle"] for swap in server.report("default")["swaps"][-1:]] == [name])
        eventually(lambda: self.served_by(server) == name)


def status_of(server):
    return server.ask("GET", "/models")["models"]["a"]


def earlier_of(server):
    return [earlier["bundle"] for earlier in status_of(server)["earlier"]]
