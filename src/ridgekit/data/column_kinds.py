"""What kind of column each feature is, and which are no features at all.

The facts merge and take bounded memory, so a table is judged alike whether it is loaded or streamed.
"""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ridgekit.data.frames import Kind, Labels
from ridgekit.data.hashing import Hashes, text_hashes
from ridgekit.data.identifiers import DENSITY, MOST_TARGETS, Numbering, are_whole
from ridgekit.data.terms import has_several_words, word_breaks
from ridgekit.linalg.backend import Array, Floats, double, to_numpy

if TYPE_CHECKING:
    from ridgekit.data.rows import Rows

FEWEST_ROWS_TO_JUDGE = 20
ALL_DIFFERENT = "nearly every value is different, like an identifier"
ID_NAME = re.compile(r"(?i:(.*[_ .-])?id|index|idx|row[_ .]?(names?|num(ber)?)?|unnamed: 0|)|.*[a-z](Id|ID)")
# Up to this many distinct texts are counted exactly. More are estimated, to within 1%.
MOST_HASHES = 16_384
FIRST_ROWS, MOST_OTHER_COLUMNS, TEXTS_READ = 1000, 50, 1000


@dataclass(frozen=True)
class ColumnKinds:
    """What kind of column each feature is."""

    inputs: tuple[str, ...] | None = None
    numbers: tuple[str, ...] | None = None
    dates: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    text_names: bool = False
    free_texts: tuple[str, ...] = ()  # the categories with too many different values to count them all

    @property
    def columns(self) -> tuple[tuple[str, ...] | None, ...]:
        return self.numbers, self.dates, self.categories, self.free_texts


@dataclass(frozen=True)
class Texts:
    """The distinct texts with the smallest hashes: a random sample, whose spacing tells their number."""

    present: int
    hashes: Hashes
    breaks: dict[int, int]  # for the first hashes: how many the text has between words

    @classmethod
    def of(cls, labels: Labels) -> "Texts":
        texts = labels.texts
        hashes = text_hashes(texts)
        order = np.argsort(hashes)[:MOST_HASHES]
        breaks = {int(hashes[place]): word_breaks(texts[place]) for place in order[:TEXTS_READ]}
        return cls(int((labels.codes >= 0).sum()), np.unique(hashes[order]), breaks)

    def merge(self, other: "Texts") -> "Texts":
        breaks = dict(sorted((self.breaks | other.breaks).items())[:TEXTS_READ])
        return Texts(
            self.present + other.present, np.union1d(self.hashes, other.hashes)[:MOST_HASHES], breaks
        )

    @property
    def distinct_share(self) -> float:
        if self.present < FEWEST_ROWS_TO_JUDGE:
            return 0.0
        exact = len(self.hashes) < MOST_HASHES
        distinct = len(self.hashes) if exact else (MOST_HASHES - 1) * 2.0**64 / float(self.hashes[-1])
        return distinct / self.present

    @property
    def is_free_text(self) -> bool:
        return self.distinct_share > 0.5 and has_several_words(self.breaks.values())

    @property
    def is_identifier(self) -> bool:
        return self.distinct_share > 0.95 and not self.is_free_text


@dataclass(frozen=True)
class Profile:
    count: int
    kinds: dict[str, Kind | None]  # None while a column has shown no value
    text_names: bool
    classes: bool  # whether the target is a class
    texts: dict[str, Texts] = field(default_factory=dict)
    numberings: dict[str, Numbering] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: "Rows", is_whole_table: bool = False) -> "Profile":
        frame, classes = rows.frame, isinstance(rows.answers.values, Labels)
        assert frame is not None
        if not len(rows):
            return cls(0, dict.fromkeys(rows.features), frame.has_text_names, classes)
        kinds: dict[str, Kind | None] = {name: frame.kind(name) for name in rows.features}
        names = tuple(name for name, kind in kinds.items() if kind == "number")
        numbers = rows.numbers(names)
        empty = [place for place in np.flatnonzero(np.isnan(numbers[0])) if np.isnan(numbers[:, place]).all()]
        kinds |= dict.fromkeys(names[place] for place in empty)
        texts = {name: Texts.of(frame.labels(name)) for name, kind in kinds.items() if kind == "category"}
        numberings = _numberings(rows, names, numbers, is_whole_table)
        return cls(len(rows), kinds, frame.has_text_names, classes, texts, numberings)

    def merge(self, other: "Profile") -> "Profile":
        if not (self.count and other.count):
            return self if self.count else other
        kinds = {name: _wider(kind, other.kinds[name]) for name, kind in self.kinds.items()}
        texts = other.texts | {
            name: ours.merge(other.texts[name]) if name in other.texts else ours
            for name, ours in self.texts.items()
        }
        numberings = {
            name: merged
            for name, ours in self.numberings.items()
            if name in other.numberings and (merged := ours.merge(other.numberings[name]))
        }
        return Profile(self.count + other.count, kinds, self.text_names, self.classes, texts, numberings)

    def suits(self, layout: ColumnKinds) -> bool:
        """Whether these rows can be read with the kinds that `layout` gives their columns."""
        return all(self.kinds[name] in (None, "number") for name in layout.numbers or ()) and all(
            self.kinds[name] in (None, "date") for name in layout.dates
        )

    def layout(self) -> ColumnKinds:
        left_out = {name: ALL_DIFFERENT for name, texts in self.texts.items() if texts.is_identifier}
        numberings = self.numberings if self.count >= FEWEST_ROWS_TO_JUDGE else {}
        left_out |= {name: "numbered like an identifier" for name in numberings if ID_NAME.fullmatch(name)}
        counters = [name for name in numberings if name not in left_out and numberings[name].counts_rows]
        ignored = [*left_out, *counters]
        if any(kind and name not in ignored for name, kind in self.kinds.items()):
            idle = [name for name in counters if not numberings[name].explains_target(self.classes, ignored)]
            left_out |= dict.fromkeys(idle, "only counts the rows")
            notices = tuple(
                f"Column {name!r} counts the rows, and the target only rises or falls with it. "
                "If the table was just sorted by the target, leave that column out."
                for name in counters
                if name not in idle and numberings[name].sorts_target
            )
        else:
            notices = ()
        kept = {name: kind or "number" for name, kind in self.kinds.items() if name not in left_out}
        numbers, dates, categories = (
            tuple(name for name in kept if kept[name] == kind) for kind in ("number", "date", "category")
        )
        left_out = {name: left_out[name] for name in self.kinds if name in left_out}
        free = tuple(name for name in categories if name in self.texts and self.texts[name].is_free_text)
        return ColumnKinds(
            tuple(self.kinds), numbers, dates, categories, left_out, notices, self.text_names, free
        )


def _wider(ours: Kind | None, theirs: Kind | None) -> Kind | None:
    return "category" if ours and theirs and ours != theirs else ours or theirs


def _numberings(
    rows: "Rows", names: tuple[str, ...], numbers: Array, is_whole_table: bool
) -> dict[str, Numbering]:
    # The first rows rule out nearly every column.
    places = np.flatnonzero(are_whole(numbers[:FEWEST_ROWS_TO_JUDGE]))
    first = np.sort(numbers[:FIRST_ROWS, places], axis=0)
    distinct, narrow = (first[1:] != first[:-1]).all(axis=0), DENSITY * (first[-1] - first[0]) < len(numbers)
    columns = {
        names[place]: numbers[:, place]
        for place, may_count in zip(places[distinct], narrow[distinct])
        if (may_count or not is_whole_table or ID_NAME.fullmatch(names[place]))
        and not (rows.times is not None and np.array_equal(numbers[:, place], rows.times))
    }
    if not columns:
        return {}
    targets, others = _targets(rows), dict(zip(names[:MOST_OTHER_COLUMNS], numbers.T))
    found = {name: Numbering.of(double(values), targets, others) for name, values in columns.items()}
    return {name: numbering for name, numbering in found.items() if numbering}


def _targets(rows: "Rows") -> Floats:
    if isinstance(values := rows.answers.values, Labels):
        return np.asarray(double(text_hashes(values.texts))[values.codes, None])
    targets = to_numpy(values[:, :MOST_TARGETS])
    if not rows.has_target_gaps:
        return np.asarray(targets)
    present = ~np.isnan(targets)
    means = np.nansum(targets, axis=0) / present.sum(axis=0).clip(1)
    return np.asarray(np.where(present, targets, means))
