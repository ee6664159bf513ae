"""The optimal boundary, by minimum cut. The only module that imports PyMaxflow, which is GPL."""

import numpy as np


def optimal_boundary(
    cost: np.ndarray, pairs: np.ndarray, max_step: int, stiffness: float = 0.0, implied: np.ndarray | None = None
) -> np.ndarray:
    """Choose one node in each column of ``cost`` (columns, nodes). Each row of ``pairs`` is two neighbouring columns.

    The choice minimises the sum of the nodes' costs plus ``stiffness`` times each squared step between neighbouring
    columns, and no step exceeds ``max_step`` nodes. Costs must be finite. This is the closed-set graph of Li et al.
    (2006), with Ishikawa's (2003) edges for the convex penalty.

    Each row (i, k, j, m) of ``implied`` says that if column i chooses node k or a later one, column j must choose node
    m or a later one. That keeps one boundary within another.

    >>> ring = np.array([[0, 1], [1, 2], [2, 0]])
    >>> optimal_boundary(np.array([[0.0, 1, 9], [9, 1, 0], [0, 1, 9]]), ring, max_step=1)
    array([0, 1, 0])
    """
    import maxflow

    columns, depth = cost.shape
    if depth == 1:
        return np.zeros(columns, int)
    # Graph node (i, k) stays with the source if column i's boundary lies beyond its node k.
    graph = maxflow.GraphFloat(cost.size, cost.size + len(pairs) * depth * (2 * max_step + 1))
    nodes = graph.add_grid_nodes((columns, depth - 1))
    rise = np.diff(cost, axis=1).astype(float)
    uncut = np.abs(rise).sum() + 1.0
    first, second = nodes[pairs.T]

    def join(tails: np.ndarray, heads: np.ndarray, capacity: float, back: float = 0.0) -> None:
        if capacity and tails.size:
            graph.add_edges(tails.ravel(), heads.ravel(), np.full(tails.size, capacity), np.full(tails.size, back))

    graph.add_grid_tedges(nodes, np.maximum(-rise, 0), np.maximum(rise, 0))
    join(nodes[:, 1:], nodes[:, :-1], uncut)
    level = stiffness if max_step else uncut
    join(first, second, level, level)
    for step in range(1, max_step + 1):
        capacity = uncut if step == max_step else 2 * stiffness
        join(first[:, step:], second[:, :-step], capacity)
        join(second[:, step:], first[:, :-step], capacity)
    if implied is not None:
        i, k, j, m = implied[(implied[:, 1] > 0) & (implied[:, 3] > 0)].T
        join(nodes[i, k - 1], nodes[j, m - 1], uncut)
    graph.maxflow()
    return (~graph.get_grid_segments(nodes)).sum(1)
