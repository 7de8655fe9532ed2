"""The groups of columns that a banded penalty tunes apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgekit.bases.specs import choices
from ridgekit.errors import RidgekitError, listed, unknown

UNPENALISED = "unpenalised"


@dataclass(frozen=True)
class Banded:
    """One α for each group of columns.

    `groups` is a list of groups or a dict of them by name, where a group is a slice, a mask or a list of
    column names or positions; or else one label for each column. `unpenalised` is one more group, the last,
    whose α is 0.
    """

    groups: Any
    unpenalised: Any = None

    def of_columns(self, names: Sequence[str], optional: Sequence[str]) -> tuple[list[Any], dict[str, int]]:
        """The groups' names, and each column's group. The `optional` columns need not be in one."""
        groups, found = self._by_name(len(names)), dict[str, int]()
        if UNPENALISED in groups and self.unpenalised is not None:
            raise RidgekitError(f"no group of Banded may be named {UNPENALISED!r} beside such columns")
        for number, group in enumerate(groups.values()):
            for name in _members(group, names):
                if name in found:
                    raise RidgekitError(f"column {name!r} is in more than one group of Banded")
                found[name] = number
        if self.unpenalised is not None:
            # They leave any group that they were given, so that a label for each column can stay.
            found |= dict.fromkeys(_members(self.unpenalised, names), len(groups))
        if strangers := found.keys() - set(names):
            raise unknown("column", strangers.pop(), names)
        if lacking := [name for name in names if name not in found and name not in optional]:
            raise RidgekitError(
                f"every column must be in a group of Banded, but these are not: {listed(lacking)}"
            )
        return [*groups, *[UNPENALISED] * (self.unpenalised is not None)], found

    def _by_name(self, columns: int) -> Mapping[Any, Any]:
        if isinstance(self.groups, Mapping):
            return self.groups
        groups = choices(self.groups)
        if not all(map(np.isscalar, groups)):
            return dict(enumerate(groups))
        if len(groups) != columns:
            raise RidgekitError(f"Banded has {len(groups):,} labels, but there are {columns:,} columns")
        labels = np.array(groups)
        return {label: np.flatnonzero(labels == label) for label in np.unique(labels).tolist()}


def _members(group: Any, names: Sequence[str]) -> Sequence[Any]:
    if isinstance(group, slice):
        return names[group]
    columns = np.atleast_1d(np.array(group, dtype=object)).tolist()
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != len(names):
            raise RidgekitError(f"a mask of Banded has {len(columns):,} places for {len(names):,} columns")
        return [name for name, chosen in zip(names, columns) if chosen]
    by_place = dict(enumerate(names))
    return [by_place.get(column, column) for column in columns]
