"""The forest's tables, against walking each tree."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ridgekit.bases import forest
from ridgekit.bases.forest import Forest, TreeInputs


def random_tree(random, splits):
    """Each new split takes the place of a leaf."""
    children, free = np.zeros((splits, 2), int), [(0, 0), (0, 1)]
    for split in range(1, splits):
        children[free.pop(random.integers(len(free)))] = split
        free += [(split, 0), (split, 1)]
    children[tuple(np.transpose(free))] = ~random.permutation(splits + 1)
    return children


@pytest.mark.parametrize("rows", [1, 150, 2500])
def test_trees_of_every_size_give_their_leaves(rows, monkeypatch):
    monkeypatch.setattr(forest, "SPLITS_AT_ONCE", 50)
    monkeypatch.setattr(forest, "MASKS_AT_ONCE", 20_000)
    random = np.random.default_rng(0)
    levels = (np.eye(count)[random.integers(count, size=rows)] for count in (5, 3, 9))
    X = np.column_stack([random.normal(size=(rows, 3)).round(1), *levels])
    counts, outputs = np.tile([1, 7, 8, 15, 16, 31, 32, 63], 4), random.integers(2, size=32)
    trees, columns = [random_tree(random, count) for count in counts], random.integers(20, size=counts.sum())
    thresholds = np.where(columns < 3, random.normal(size=len(columns)).round(1), 0.5)
    values, expected = random.normal(size=counts.sum() + len(counts)), np.zeros((rows, 2))
    for number, (children, first) in enumerate(zip(trees, np.cumsum(counts) - counts)):
        node = np.zeros(rows, int)
        while len(some := np.flatnonzero(node >= 0)):
            split = first + node[some]
            node[some] = children[node[some], 1 * (X[some, columns[split]] > thresholds[split])]
        expected[:, outputs[number]] += values[first + number + ~node]
    inputs = TreeInputs(20, np.empty((0, 2), int), ())
    model = Forest(inputs, 2, outputs, counts, columns, thresholds, np.vstack(trees), values)
    assert_allclose(model(X), expected, atol=1e-12)
