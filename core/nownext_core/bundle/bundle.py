"""A model ready to run: the one implementation behind serving, evaluation and the parity check."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from nownext_core.bundle.encoder import Encoder, ItemColumns, open_encoder
from nownext_core.bundle.manifest import Manifest, read_array, read_checked, read_manifest, reranker_file
from nownext_core.bundle.starter import NoNetwork
from nownext_core.data.catalogue import Catalogue
from nownext_core.model.complements import Complements
from nownext_core.model.counts import StoredCounts
from nownext_core.model.fixed_ranker import rank_with_fixed_weights
from nownext_core.model.ranker import Rank, rank_with
from nownext_core.model.reranker import ATTRIBUTES, PRIORS, WEIGHTS, Reranker
from nownext_core.model.runtime import Device, open_graph
from nownext_core.model.schema import CODES, VECTORS, item_column_file
from nownext_core.model.vocabulary import CATALOGUE, catalogue_pages, read_items_file, whole_range
from nownext_core.model.windows import Windows
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.retriever import Encode, Retriever
from nownext_core.retrieval.rounded import RoundedRetriever
from nownext_core.util.arrays import Floats

_FEWEST_ITEMS_TO_ROUND = 2500


class Bundle:
    """An exported model, checked against its manifest and loaded. It works in item numbers, not ids."""

    hidden = None  # Evaluation takes all of its items for known.

    def __init__(self, folder: Path, device: Device = "cpu", threads: int = 1, cache_bytes: int = 2**26) -> None:
        self.card = card = read_manifest(folder)
        packed = read_checked(folder, card, CATALOGUE) if CATALOGUE in card.checksums else None
        vocabulary, self._catalogue = read_items_file(read_checked(folder, card, card.items), packed)
        self.item_ids = vocabulary.ids
        self.popularity: Floats = np.array(vocabulary.popularity, dtype=np.float32)
        item_columns = {name: read_array(folder, card, item_column_file(name)) for name in card.inputs.items}
        self.encoder: Encoder | NoNetwork = NoNetwork()
        if not card.is_starter:
            graph = open_graph(_for_device(read_checked(folder, card, card.graphs.encoder), device), device, threads)
            self.encoder = open_encoder(graph, item_columns, cache_bytes)
        self.retriever = _open_retriever(folder, card, self.encoder.encode, item_columns, threads)
        if device != "cpu" and not card.is_starter:
            self.retriever = _on_device(self.retriever, self.encoder.encode, device)
        self.reranker = _open_reranker(folder, card, len(self.item_ids))
        self.complements: Complements | None = None
        if Complements.files()[0] in card.checksums:
            self.complements = Complements.read(partial(read_array, folder, card), len(self.item_ids))

    def catalogue_pages(self) -> Iterator[Catalogue]:
        return catalogue_pages(self._catalogue)

    @cached_property
    def catalogue_ids(self) -> set[str] | None:
        """The only items that its lists hold, if it has the shop's whole range."""
        return whole_range(self.card, self.item_ids, self.popularity, self.catalogue_pages())

    def scores(self, windows: Windows) -> Floats:
        """The network's, [batch, items]. They are exact even where there is an index."""
        return self.retriever.scores(windows)


def _for_device(graph: bytes, device: Device) -> bytes:
    if device != "cuda-fp16":
        return graph
    from nownext_core.retrieval.graphs import with_half_weights

    return with_half_weights(graph)


def _on_device(retriever: Retriever, encode: Encode, device: Device) -> Retriever:
    if (vectors := retriever.item_vectors) is None:
        return retriever
    from nownext_core.retrieval.device import DeviceRetriever

    return DeviceRetriever(encode, vectors, retriever.similarities, device, half=device == "cuda-fp16")


def _open_reranker(folder: Path, card: Manifest, item_count: int) -> Reranker | None:
    if card.reranker is None:
        return None
    names = [PRIORS, *WEIGHTS, *ATTRIBUTES * card.reranker.stores_attributes]
    rank: Rank | None = None
    if card.is_starter:
        rank = rank_with_fixed_weights
    elif card.reranker.ranker:
        names += StoredCounts.names()
        # Its inputs are made on the CPU, and it is too small to gain from another device.
        rank = rank_with(open_graph(read_checked(folder, card, card.graphs.ranker), "cpu", threads=1))
    boost = 1.0 if card.scorer.kind == "semantic" else card.scorer.exposure  # That scorer applies it by itself.
    return Reranker(card, {n: read_array(folder, card, reranker_file(n)) for n in names}, item_count, boost, rank=rank)


def _open_retriever(folder: Path, card: Manifest, encode: Encode, item_columns: ItemColumns, threads: int) -> Retriever:
    """The imports are late, to spare other workers FAISS's memory."""
    files, array = card.scorer, partial(read_array, folder, card)
    if files.kind == "exact":
        vectors = item_columns[VECTORS] if VECTORS in item_columns else array(files.vectors)
        if len(vectors) < _FEWEST_ITEMS_TO_ROUND:
            return ExactRetriever(encode, np.ascontiguousarray(vectors.T))
        return RoundedRetriever(encode, vectors, threads)
    if files.kind == "semantic":
        from nownext_core.retrieval.semantic.cold_items import RelevanceScale
        from nownext_core.retrieval.semantic.retriever import ColdItems, SemanticRetriever

        cold = ColdItems(files.added, RelevanceScale(files.bars, files.exposure)) if files.added else None
        vectors, centroids = array(files.vectors), array(files.centroids)
        return SemanticRetriever(encode, vectors, centroids, item_columns[CODES], cold, files.per_codebook)
    from nownext_core.retrieval.index import Codes, Groups
    from nownext_core.retrieval.shortlist import ShortlistRetriever

    index = Codes(array(files.centroids), array(files.codes))
    vectors = item_columns[VECTORS] if VECTORS in item_columns else array(files.vectors)
    groups = Groups(array(own.centres), array(own.of_items), own.read, own.residual) if (own := files.groups) else None
    return ShortlistRetriever(encode, vectors, index, files.shortlist, threads, groups)
