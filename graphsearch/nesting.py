"""Keeping one boundary within another: a hole in its object, or a nucleus in its cell."""

import numpy as np
from scipy.spatial import KDTree

from boxnet.graphsearch.columns import Columns
from boxnet.graphsearch.geometry import lengths


def implications(inner: Columns, outer: Columns, wall: float) -> np.ndarray:
    """Rows of (inner column, node, outer column, node): if the first boundary reaches its node, so must the second.

    Each inner node is bound to the outer column that passes nearest, and keeps ``wall`` short of its boundary.
    """
    depth, stride = outer.allowed.shape[1], float(lengths(outer.strides[0]))
    gaps, nearest = KDTree(outer.nodes.reshape(-1, 2)).query(inner.nodes)
    column, node = np.nonzero(gaps < 2 * stride)
    other, level = np.divmod(nearest[column, node], depth)
    is_parallel = (inner.strides[column] * outer.strides[other]).sum(1) > 0
    return np.c_[column, node, other, np.minimum(level + round(wall / stride), depth - 1)][is_parallel]
