"""Finding rows that were copied, exactly or nearly. A copy left in training gives away the held-out row."""

from collections.abc import Callable, Iterator

import numpy as np

from ridgekit.data.encoding import Encoding
from ridgekit.data.hashing import projected, repeats, row_hashes
from ridgekit.data.sources.source import Block, sample_rows
from ridgekit.data.targets import class_numbers
from ridgekit.linalg.backend import Array, Floats, Indices, Mask, dense, is_sparse, row_squares, to_numpy
from ridgekit.validation.bunches import bunch_links
from ridgekit.validation.twins import (
    FEW_KINDS,
    FEWEST_FOUND,
    GAP,
    MOST_PROBES,
    MOST_TWINS,
    Points,
    is_beyond_chance,
    twin_links,
)

# So many columns are enough to tell rows apart.
MOST_COLUMNS, SPARSE_COLUMNS = 128, 16
# With more rows than this to each coefficient, a model cannot learn single rows by heart.
ROWS_PER_COEFFICIENT = 16
# Beside more columns than this, one in which rows agree is more likely a trait of their kind.
MOST_BESIDE_ONE = 5
# So few copies cannot sway a fit or its error.
NEGLIGIBLE_SHARE = 0.015
NEARLY_ALL = 0.95
MOST_PAIRS, MOST_DIFFERENCES = 2000, 100_000
# The pairs that are most alike are sought along so many columns. Agreeing in one is never rarer than this.
CLOSEST_PAIRS, SORTED_COLUMNS, LEAST_CHANCE = 24, 8, 0.01


def with_one_target(block: Block, classes: bool) -> Block:
    """What the search needs of the rows: y is the first target, or the class's number."""
    y = class_numbers(block.y) if classes else to_numpy(block.y[:, 0]).astype(np.float64)
    return Block(block.X, y, group=block.group, place=block.place)


def copied_units(block: Block, encoding: Encoding, classes: bool, capacity: int, seed: int) -> Indices | None:
    """Numbers that are equal for copies of one row, or None if the table has no copies.

    `block` comes from `with_one_target`. `capacity` is about the most coefficients that a model will get.
    """
    thorough = len(block) < ROWS_PER_COEFFICIENT * capacity
    y = block.y * 2.0 if classes else block.y
    if not thorough and not _is_much_repeated(block.X, y):
        return None
    points = _points(block.X, encoding, y if classes else _scaled(y))

    def has_only_levels(view: Points) -> bool:
        return bool(encoding.categories and not encoding.texts and view.owners.max(initial=-1) < 0)

    def may_show_copies(view: Points) -> bool:
        """Rows that share only a level, and have unequal targets, are one subject measured again."""
        if view is points or not has_only_levels(view):
            return True
        return _levels_tie_targets(view) or (not classes and _ties_stand_out(view))

    views = list(filter(may_show_copies, _views(block.X, encoding, points))) if thorough else [points]
    tests = [twin_links] if classes else [twin_links, _target_links]
    found = [test(view, seed) for view in views for test in tests]
    # Only twins count here: to the test by targets, a grid with an idle factor would look copied.
    # Sparse columns are mixed, so none of them can be set aside.
    if thorough and points.owners.max(initial=-1) >= 0:
        kept = _agreeing_columns(points, seed)
        if 0 < kept.sum() < len(kept) and may_show_copies(view := points.select(kept)):
            found.append(twin_links(view, seed))
    if thorough and all(pairs is None for pairs in found):
        found += [test(view, seed) for view in _single_columns(points) for test in tests]
    if thorough and all(pairs is None for pairs in found):
        found.append(bunch_links(points))
    if not (links := [pairs for pairs in found if pairs is not None]):
        return None
    if not classes:
        # Where levels mark copies, those with an edited target are copies too.
        links += [_equal_rows(view) for view in views if has_only_levels(view) and _ties_stand_out(view)]
    rows, leaders = np.arange(len(block)), _leaders(np.hstack(links), len(block))
    if classes:
        # Rows that make up their whole class are alike for that reason, and nothing else could predict them.
        labels = block.y
        leaders = np.where(np.bincount(leaders)[leaders] < np.bincount(labels)[labels], leaders, rows)
    units: Indices = (np.cumsum(leaders == rows) - 1)[leaders]
    return units if FEWEST_FOUND <= units.max() < (1 - NEGLIGIBLE_SHARE) * len(block) - 1 else None


def groups_with_copies(block: Block, search: Callable[[Block], Indices | None]) -> Indices | None:
    """Units that keep both groups and copies together, or None if the groups already do.

    Groups that share a row are joined. Where that would chain most of the table into one unit,
    each copy goes to the first of its groups instead.
    """
    if (copies := search(block)) is None:
        return None
    own = np.unique(np.asarray(block.group), return_inverse=True)[1]
    first = np.full(copies.max() + 1, own.max())
    np.minimum.at(first, copies, own)
    if ((moved := first[copies]) == own).all() or not moved.any():
        return None
    # Rows repeat within a group for its own reasons, and that is no evidence of copies between groups.
    once = np.sort(np.unique(own * len(first) + copies, return_index=True)[1])
    if len(once) < len(block) and search(block[once]) is None:
        return None
    joined = _leaders(np.stack([own, moved]), own.max() + 1)[own]
    chained = np.bincount(joined).max() > max(len(own) / 2, np.bincount(own).max())
    return np.unique(moved if chained else joined, return_inverse=True)[1]


def has_more_distinct_rows(X: Array, count: int) -> bool:
    rows = X[: 16 * (count + 1)]
    if X.shape[0] > rows.shape[0] or len(np.unique(row_hashes(rows[:, :1]))) > count:
        return True
    return len(np.unique(row_hashes(rows))) > count


def _is_much_repeated(X: Array, y: Floats) -> bool:
    """Whether a tenth of the rows repeat exactly. Most tables show that they do not in a column or two."""
    if 10 * repeats(y) < len(y):
        return False
    hashes, start, step = row_hashes(y[:, None]), 0, X.shape[1] if is_sparse(X) else 1
    while start < X.shape[1]:
        hashes = row_hashes(X[:, start : start + step], hashes)
        if 10 * repeats(hashes) < len(y):
            return False
        start, step = start + step, 4 * step
    return True


def _levels_tie_targets(points: Points) -> bool:
    """Whether equal rows nearly always share their target, or are nearly the only rows that do."""
    both = repeats(row_hashes(points.y[:, None], points.hashes))
    least = NEARLY_ALL * min(repeats(points.hashes), repeats(points.y))
    return both > max(least, NEGLIGIBLE_SHARE * len(points.y))


def _ties_stand_out(points: Points) -> bool:
    """Whether equal rows share their target far more often than they miss it narrowly.

    Rounded measurements do both, and copies of which some were edited do not. The commonest target, such
    as 0, ties by itself.
    """
    _, values, sizes = np.unique(points.y, return_inverse=True, return_counts=True)
    order = np.lexsort((values, points.hashes))
    values, paired = values[order], np.diff(points.hashes[order]) == 0
    steps = np.diff(values)[paired & (values[1:] != sizes.argmax())]
    ties, misses = np.count_nonzero(steps == 0), np.count_nonzero(steps == 1)
    return bool(ties > max(NEARLY_ALL * (ties + misses), NEGLIGIBLE_SHARE * len(values)))


def _equal_rows(points: Points) -> Indices:
    """Pairs with equal features, whatever their targets. Larger clusters are kinds of row, and stay apart."""
    _, firsts, kinds, sizes = np.unique_all(points.hashes)
    rows = np.flatnonzero(sizes[kinds] <= MOST_TWINS)
    return np.stack([rows, firsts[kinds[rows]]])


def _dense_columns(X: Array, encoding: Encoding) -> slice:
    """Evenly spread, if there are many. A sparse matrix has none."""
    count = 0 if encoding.inputs is None and is_sparse(X) else encoding.dense_size
    return slice(0, count, count // MOST_COLUMNS + 1)


def _points(X: Array, encoding: Encoding, y: Floats) -> Points:
    some = _dense_columns(X, encoding)
    columns, owners = _scaled(to_numpy(dense(X[:, some])), encoding.measured[some]), encoding.owners[some]
    if some.stop == X.shape[1]:
        return Points(columns, owners, y)
    rest = projected(X[:, some.stop :], SPARSE_COLUMNS)
    return Points(np.hstack([columns, _scaled(rest) / 2]), np.r_[owners, -1 - np.arange(SPARSE_COLUMNS)], y)


def _scaled(values: Floats, columns: Mask | bool = True) -> Floats:
    """In float64. A product gives the means of short rows many times faster than `mean` does."""
    scaled, shares = np.array(values, np.float64), np.full(len(values), 1 / len(values))
    scaled -= shares @ scaled * columns
    deviation = shares @ np.abs(scaled)
    scaled /= np.where(columns & (deviation > 0), deviation, 1)
    return scaled


def _views(X: Array, encoding: Encoding, points: Points) -> Iterator[Points]:
    """All the columns; then without those that may stamp each copy, as a row number or a time does."""
    yield points
    some = _dense_columns(X, encoding)
    values, owners = np.asfortranarray(to_numpy(dense(X[:, some]))), encoding.owners[some]
    if not len(owners):
        return
    ties = np.array([repeats(column) for column in values.T])
    steps, distinct = np.diff(values, axis=0), encoding.measured[some] & (2 * ties < len(values))
    serial = (values == np.round(values)).all(axis=0) | (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    dates = (owners >= len(encoding.fill)) & encoding.measured[some]
    stamps, left = dates | (distinct & serial), len(points.owners)
    for dropped in (stamps, stamps | (distinct & (2 * ties < np.median(ties)))):
        kept = ~np.isin(points.owners, owners[dropped])
        if 0 < kept.sum() < left:
            left = kept.sum()
            yield points.select(kept)


def _agreeing_columns(points: Points, seed: int) -> Mask:
    """The columns in which rows agree if they are most alike in all the others and in the target.

    A column that differs freely between copies is not among them.
    """
    table, random = np.c_[points.X, points.y].astype(np.float32), np.random.default_rng(seed)
    count, width = table.shape
    # Sorting by any column that copies share puts some of them side by side.
    orders = np.argsort(table[:, :: -(width // SORTED_COLUMNS + 1)], axis=0, kind="stable")
    pairs = (count * np.minimum(orders[:-1], orders[1:]) + np.maximum(orders[:-1], orders[1:])).ravel()
    pairs = np.unique(pairs[sample_rows(len(pairs), MOST_DIFFERENCES // width, seed)])
    _, inputs = np.unique(points.owners, return_inverse=True)
    by_input = np.eye(inputs.max() + 2, dtype=np.float32)[np.r_[inputs, -1]]

    def differences(first: Indices, second: Indices) -> Floats:
        return np.asarray(np.abs(table[first] - table[second]).clip(max=2) @ by_input)

    usual = differences(*random.integers(count, size=(2, MOST_PROBES)))
    shares = differences(*np.divmod(pairs, count)) / usual.mean(axis=0).clip(1e-12)
    # About the logarithm of the chance that two rows are so near in a column.
    chances = np.log(shares + (usual == 0).mean(axis=0, dtype=np.float32) + LEAST_CHANCE)
    most = min(CLOSEST_PAIRS, count // 4 + 1, len(pairs))
    closest = np.argpartition(chances.sum(axis=1, keepdims=True) - chances, most - 1, axis=0)[:most]
    return np.asarray(np.take_along_axis(shares, closest, 0).mean(axis=0)[inputs] < GAP**2)


def _single_columns(points: Points) -> Iterator[Points]:
    """Where copies agree in one column alone: the likeliest by equal targets, and that by equal values."""
    measured = np.bincount(points.owners.clip(0))[points.owners.clip(0)] == 1
    if not 1 < len(np.unique(points.owners)) <= MOST_BESIDE_ONE + 1:
        return
    orders = np.argsort(points.X, axis=0)
    equal = np.diff(np.take_along_axis(points.X, orders, 0), axis=0) == 0
    agreement = (equal & (np.diff(points.y[orders], axis=0) == 0)).sum(axis=0) / (
        equal.sum(axis=0) + FEW_KINDS
    )
    by_target = np.argsort(points.y)
    steps, tied = np.abs(np.diff(points.X[by_target], axis=0)), np.diff(points.y[by_target]) == 0
    nearness = steps[~tied].sum(axis=0) / steps[tied].sum(axis=0).clip(1e-12)
    usable = measured & ((~equal).sum(axis=0) > FEW_KINDS)
    for column in {int((usable * merit).argmax()) for merit in (agreement, nearness)}:
        if usable[column]:
            yield points.select(np.arange(len(usable)) == column)


def _target_links(points: Points, seed: int) -> Indices | None:
    """Pairs that share a rare target, if such pairs are alike and those with the next target up are not.

    This finds the copies that lie no nearer than other rows do, as in one column or on a grid.
    """
    if repeats(points.y) < FEWEST_FOUND:
        return None
    _, values, sizes = np.unique(points.y, return_inverse=True, return_counts=True)
    rare = sizes <= max(MOST_TWINS, 2 * np.median(sizes) * (len(sizes) > FEW_KINDS))
    if not (shared := rare & (sizes > 1)).any() or 2 * len(sizes) <= FEW_KINDS or _is_lookup(points):
        return None

    def neighbours(tiebreak: Array) -> Indices:
        order = np.lexsort((tiebreak, values))
        return np.stack([order[:-1], order[1:]])

    def distances(pairs: Indices) -> Floats:
        first, second = pairs[:, sample_rows(pairs.shape[1], MOST_PAIRS, seed)]
        return np.asarray(np.sqrt(row_squares(points.X[first] - points.X[second])))

    pairs = neighbours(np.random.default_rng(seed).permutation(len(values)))
    tied = values[pairs[0]] == values[pairs[1]]
    candidates, others = tied & rare[values[pairs[0]]], distances(pairs[:, ~tied])
    radius = GAP**2 * np.median(others)
    alike = distances(pairs[:, candidates]) < radius
    if alike.mean() > 2 / 3 and is_beyond_chance(alike, (others < radius).mean()):
        return pairs[:, candidates]
    # Among targets that also tie by chance, sorting brings exact copies together. Each has that many tries.
    pairs = neighbours(points.hashes)
    equal = tied & (points.hashes[pairs[0]] == points.hashes[pairs[1]])
    chance = (others == 0).mean() * sizes[shared].mean() / 2
    common = equal[candidates].mean() > 1 / 3 or _ties_stand_out(points)
    return pairs[:, equal] if common and is_beyond_chance(equal[candidates], chance) else None


def _is_lookup(points: Points) -> bool:
    """Whether equal features fix the target, and repeat as unevenly as rows that are drawn at random do."""
    counts = np.unique(points.hashes, return_counts=True)[1]
    fixed = repeats(row_hashes(points.y[:, None], points.hashes)) == (counts - 1).sum()
    return bool(fixed and np.ptp(counts) > 1)


def _leaders(links: Indices, count: int) -> Indices:
    """For each row, the first of those that the links connect it with."""
    leaders = np.arange(count)
    while (leaders[links[0]] != leaders[links[1]]).any():
        ends = leaders[links]
        np.minimum.at(leaders, ends.max(axis=0), ends.min(axis=0))
        while (leaders != leaders[leaders]).any():
            leaders = leaders[leaders]
    return leaders
