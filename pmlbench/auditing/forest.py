"""Each row's likely neighbours, from a forest of random hyperplanes (Charikar, 2002), without comparing all pairs."""

import math

import torch

_LEAF_ROWS, _LEAVES_AT_ONCE, _BITS = 256, 16, 24
_MISSED = 1e-3  # of the pairs whose cosine is just the one that is sought; closer pairs are missed far less often


def likely_neighbors(rows: torch.Tensor, count: int, sought: float, least: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Return pairs of unit `rows` [n, d]: each with up to `count` of its nearest, whose cosines pass `least`.

    A tree sorts the rows by their sides of its hyperplanes, and compares them within leaves. There are enough trees to
    find a pair whose cosine is `sought`. Their number grows as about the fourth root of n.
    """
    size, draws = len(rows), torch.Generator().manual_seed(0)
    in_one_leaf = (1 - math.acos(sought) / math.pi) ** (math.log2(max(size / _LEAF_ROWS, 1)) + 1)
    cosines, others = torch.full((size, count), least), torch.full((size, count), -1)
    for _ in range(math.ceil(math.log(_MISSED) / math.log1p(-in_one_leaf))):
        sides = rows @ torch.randn(rows.shape[1], _BITS, generator=draws) > 0
        order = (sides.float() @ 2.0 ** torch.arange(_BITS)).argsort(stable=True)
        whole = size - size % _LEAF_ROWS
        for leaves in (*order[:whole].view(-1, _LEAF_ROWS).split(_LEAVES_AT_ONCE), order[None, -_LEAF_ROWS:]):
            members = rows[leaves]
            products = members @ members.mT
            products.diagonal(dim1=1, dim2=2).fill_(-1)
            leaf, place = (products.amax(dim=2) > cosines[leaves, -1]).nonzero(as_tuple=True)  # rows that may gain
            found, places = products[leaf, place].topk(min(count, leaves.shape[1]))
            row, new = leaves[leaf, place], leaves[leaf[:, None], places]
            found[(new[:, :, None] == others[row, None]).any(dim=2)] = -1  # an earlier tree had them
            cosines[row], kept = torch.hstack([cosines[row], found]).topk(count)
            others[row] = torch.hstack([others[row], new]).gather(1, kept)
    first, column = (others >= 0).nonzero(as_tuple=True)
    return first, others[first, column]
