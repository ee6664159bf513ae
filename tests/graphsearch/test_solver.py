from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.graphsearch import GradientCost, GraphSearch
from boxnet.graphsearch.columns import ring_pairs
from boxnet.graphsearch.solver import optimal_boundary

GRAPHS = {
    "ring": ring_pairs(6),
    "octahedron": np.array([pair for pair in combinations(range(6), 2) if sum(pair) != 5]),
    "star and a lone column": np.array([[0, 1], [2, 0], [0, 3], [4, 0]]),
    "no neighbours": np.zeros((0, 2), int),
}


def total(cost, pairs, nodes, max_step, stiffness):
    """What a boundary costs, or each row of several."""
    steps = np.abs(nodes[..., pairs[:, 0]] - nodes[..., pairs[:, 1]])
    penalties = np.where(steps <= max_step, stiffness * steps**2, np.inf)
    return cost[np.arange(len(cost)), nodes].sum(-1) + penalties.sum(-1)


def least_by_dynamic_programming(cost, max_step, stiffness):
    """For each node of the first column, the cheapest path that comes back to it."""
    steps = np.abs(np.subtract.outer(*[np.arange(cost.shape[1])] * 2))
    moves = np.where(steps <= max_step, stiffness * steps**2, np.inf)
    best = np.where(steps == 0, cost[0], np.inf)  # (first node, present node)
    for column in cost[1:]:
        best = (best[:, :, None] + moves).min(1) + column
    return (best + moves).min()


@pytest.mark.parametrize("graph", GRAPHS)
def test_the_cut_agrees_with_trying_every_boundary(graph):
    pairs, every = GRAPHS[graph], np.array(list(product(range(4), repeat=6)))
    for seed, max_step, stiffness in product(range(5), range(5), [0, 0.05, 0.4]):
        cost = np.random.default_rng(seed).normal(size=(6, 4))
        best = every[total(cost, pairs, every, max_step, stiffness).argmin()]
        assert optimal_boundary(cost, pairs, max_step, stiffness).tolist() == best.tolist()


@pytest.mark.parametrize("stiffness", [0, 0.015, 0.4, 50])
@given(
    columns=st.integers(3, 60),
    nodes=st.integers(1, 28),
    max_step=st.integers(0, 5),
    kind=st.sampled_from(["normal", "ties", "walls"]),
    seed=st.integers(0, 2**32),
)
def test_the_cut_finds_the_exact_optimum_on_a_long_ring(stiffness, columns, nodes, max_step, kind, seed):
    random = np.random.default_rng(seed)
    cost = random.normal(size=(columns, nodes))
    cost = {"normal": cost, "ties": cost.round(), "walls": cost + 1e4 * (random.random(cost.shape) < 0.3)}[kind]
    ring = ring_pairs(columns)
    found = total(cost, ring, optimal_boundary(cost, ring, max_step, stiffness), max_step, stiffness)
    assert found == pytest.approx(least_by_dynamic_programming(cost, max_step, stiffness), rel=1e-10, abs=1e-8)


def test_the_boundary_is_closed():
    spiral = 1.0 - np.eye(8)  # free for an open path, which ends far from where it began
    nodes = optimal_boundary(spiral, ring_pairs(8), 1)
    assert abs(nodes[0] - nodes[-1]) <= 1


def test_a_column_with_no_evidence_lies_at_the_mean_of_its_neighbours_on_a_mesh():
    cost = 50.0 * (np.arange(12) != np.array([0, 4, 4, 6, 7, 4])[:, None])
    cost[0] = 0  # its neighbours are columns 1 to 4
    positions = GraphSearch(cost=GradientCost(), stiffness=0.1).positions(cost, GRAPHS["octahedron"])
    assert positions == pytest.approx([5.25, 4, 4, 6, 7, 4], abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_implications_hold_at_the_least_cost(seed):
    random = np.random.default_rng(seed)
    cost, implied = (
        random.random((4, 4)),
        np.c_[[0, 1, 1], random.integers(1, 4, 3), [2, 3, 2], random.integers(0, 4, 3)],
    )
    allowed = [c for c in np.ndindex(4, 4, 4, 4) if all(c[i] < k or c[j] >= m for i, k, j, m in implied)]
    best = min(allowed, key=lambda chosen: cost[range(4), chosen].sum())
    assert tuple(optimal_boundary(cost, np.array([[0, 1], [2, 3]]), 3, implied=implied)) == best
