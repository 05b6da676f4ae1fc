import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from motekin.describe.embedding import embed


def laid_out(points):
    apart = cdist(points, points)
    return embed(len(points), lambda a, b: apart[a, b])


@pytest.mark.parametrize(("count", "dimensions"), [(2, 2), (3, 2), (30, 1), (200, 2)])
def test_flat_data_keeps_its_distances(count, dimensions):
    points = np.random.default_rng(0).normal(size=(count, dimensions))
    assert pdist(laid_out(points)) == pytest.approx(pdist(points), abs=1e-3)


def test_kinds_that_differ_in_many_directions_stay_apart():
    kinds = np.repeat(np.arange(10), 20)
    flat = laid_out(np.eye(10)[kinds] + np.random.default_rng(0).normal(0, 0.02, (200, 10)))
    centres = np.array([flat[kinds == kind].mean(axis=0) for kind in range(10)])
    assert (cdist(flat, centres).argmin(axis=1) == kinds).all()


@pytest.mark.parametrize("count", [0, 1, 5])
def test_identical_streams_share_a_place(count):
    assert embed(count, lambda a, b: 0).tolist() == [[0, 0]] * count


def test_the_cost_is_linear():
    pairs = []
    embed(1000, lambda a, b: pairs.append((a, b)) or abs(a - b))
    assert len(pairs) <= 30 * 1000
