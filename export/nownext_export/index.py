"""Giving a large catalogue an index, with a shortlist that is checked on made-up histories."""

from pathlib import Path

import numpy as np
import torch

from nownext_core.bundle.manifest import ExactScorerFiles, GroupFiles, IndexScorerFiles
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
    groups = grouped(vectors)
    codes = quantise(vectors, groups)
    best = [best_numbers(vectors @ user, 10) for user in user_vectors]
    retriever = ShortlistRetriever(lambda _: Encoded(user_vectors), vectors, codes, 0, torch.get_num_threads(), groups)

    def recall_of(shortlist: int, read: int) -> float:
        """Return the recall of the search alone. Lists would hide a poor search, by scoring every item instead."""
        retriever.shortlist = shortlist
        retriever.groups = groups._replace(read=read)
        return float(np.mean(list(map(np.isin, best, retriever.search(user_vectors, shortlist)))))

    every = len(groups.centres)
    for shortlist in (size for size in _SHORTLISTS if 4 * size <= len(vectors)):
        if (recall := recall_of(shortlist, every)) >= RECALL:
            break
    else:
        warn(f"an index would find only {recall:.1%} of the top ten, so every item will be scored.")
        return ExactScorerFiles()
    enough = (count for count in _GROUPS_READ if 4 * count <= every and recall_of(shortlist, count) >= RECALL)
    read = min(2 * next(enough, every), every)  # The sample is small, and other users may need more.
    say(f"The index's shortlist of {shortlist:,} holds {recall:.1%} of the top ten on made-up histories.")
    if read < every:
        say(f"A search reads {read:,} of its {every:,} groups of like items.")
    group_files = GroupFiles(read=read, residual=True)
    files = IndexScorerFiles(shortlist=shortlist, groups=group_files)
    np.save(folder / files.centroids, codes.centroids)
    np.save(folder / files.codes, codes.codes)
    np.save(folder / group_files.centres, groups.centres)
    np.save(folder / group_files.of_items, groups.of_items.astype(np.int32))
    return files
