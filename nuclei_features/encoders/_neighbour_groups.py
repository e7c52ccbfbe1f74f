"""Finding the nuclei that must be encoded so that some rows can be joined with their neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..table import NucleiArray
from ..views.neighbours import nearest

GROUP_SIZE = 50_000


class NeighbourGroup(NamedTuple):
    """Some `rows`, the nuclei that they need, their `own` places among those, and the matrix that averages."""

    rows: np.ndarray
    needed: NucleiArray
    own: np.ndarray
    means: sparse.csr_array


def neighbour_groups(nuclei: NucleiArray, n_neighbors: int) -> Iterator[NeighbourGroup]:
    """Small images are put together, so that an encoder gets batches worth its while."""
    parts, count, sources = [], 0, list(nuclei.by_source())
    for i, (source, rows) in enumerate(sources):
        positions = nuclei.positions[rows]
        near = nearest(source.masks.centroids, positions, n_neighbors)
        used = np.zeros(len(source.masks), bool)
        used[positions] = used[near] = True
        places, k = np.cumsum(used, dtype=np.int32) - 1, near.shape[1]
        entries = (np.full(near.size, 1 / k, np.float32), places[near].ravel(), np.arange(len(rows) + 1) * k)
        means = sparse.csr_array(entries, shape=(len(rows), used.sum()))
        parts.append((rows, NucleiArray.of(source, np.flatnonzero(used)), count + places[positions], means))
        count += used.sum()
        if count >= GROUP_SIZE or i == len(sources) - 1:
            all_rows, needed, own, blocks = zip(*parts, strict=True)
            yield NeighbourGroup(
                np.concatenate(all_rows),
                NucleiArray._concat_same_type(needed),
                np.concatenate(own),
                sparse.block_diag(blocks, "csr"),
            )
            parts, count = [], 0
