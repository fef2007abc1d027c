"""Giving a large catalogue an index, with a shortlist that is checked on made-up histories."""

from pathlib import Path

import numpy as np
import torch

from nownext_core.bundle.manifest import ExactScorerFiles, GroupFiles, IndexScorerFiles
from nownext_core.model.windows import Windows
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.top_k import best_numbers
from nownext_core.util.arrays import Floats
from nownext_core.util.progress import say, warn

FEWEST_ITEMS_FOR_AN_INDEX = 200_000
RECALL = 0.995
_SHORTLISTS = (256, 512, 1024, 2048, 4096, 8192)
_GROUPS_READ = (4, 8, 16, 32, 64, 128, 256)


def index_for(vectors: Floats, user_vectors: Floats, folder: Path) -> ExactScorerFiles | IndexScorerFiles:
    """The exact scorer's files, if no shortlist will do."""
    from nownext_core.retrieval.index import grouped, quantise
    from nownext_core.retrieval.shortlist import ShortlistRetriever

    if len(vectors) < 4 * _SHORTLISTS[0]:
        warn("the catalogue is too small for an index, so every item will be scored.")
        return ExactScorerFiles()
    codes, threads = quantise(vectors), torch.get_num_threads()
    best = [best_numbers(vectors @ user, 10) for user in user_vectors]

    def encode(_: Windows) -> Encoded:
        return Encoded(user_vectors)

    def recall_of(retriever: ShortlistRetriever) -> float:
        """Return the recall of the search alone. Lists would hide a poor search, by scoring every item instead."""
        found = (retriever.search(user[None], retriever.shortlist) for user in user_vectors)
        return float(np.mean(list(map(np.isin, best, found))))

    retriever = ShortlistRetriever(encode, vectors, codes, 0, threads)
    for retriever.shortlist in (size for size in _SHORTLISTS if 4 * size <= len(vectors)):
        if (recall := recall_of(retriever)) >= RECALL:
            break
    else:
        warn(f"an index would find only {recall:.1%} of the top ten, so every item will be scored.")
        return ExactScorerFiles()
    say(f"The index's shortlist of {retriever.shortlist:,} holds {recall:.1%} of the top ten on made-up histories.")
    files, groups = IndexScorerFiles(shortlist=retriever.shortlist), grouped(vectors)
    np.save(folder / files.centroids, codes.centroids)
    np.save(folder / files.codes, codes.codes)

    retriever = ShortlistRetriever(encode, vectors, codes, files.shortlist, threads, groups)
    for read in (count for count in _GROUPS_READ if 4 * count <= len(groups.centres)):
        retriever.groups = groups._replace(read=read)
        if recall_of(retriever) >= RECALL:
            files.groups = GroupFiles(read=2 * read)  # The sample is small, and other users may need more.
            say(f"It reads {files.groups.read} of {len(groups.centres):,} groups of like items.")
            np.save(folder / files.groups.centres, groups.centres)
            np.save(folder / files.groups.of_items, groups.of_items.astype(np.int32))
            break
    return files
