"""Counting the values of a text column, and deciding which of them a model may keep."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ridgekit.data.column_kinds import FEWEST_ROWS_TO_JUDGE
from ridgekit.data.encoding import Category
from ridgekit.data.frames import Labels
from ridgekit.data.hashing import text_hashes
from ridgekit.data.rare_levels import FEWEST_LEVEL_ROWS, MANY_RARE
from ridgekit.data.terms import FEWEST_ROWS, Terms, has_several_words, word_breaks
from ridgekit.errors import TooLargeError

MOST_DENSE_LEVELS = 128  # of one category
MOST_DENSE_COLUMNS = 1024  # of all categories together
MOST_LEVELS = 2_000_000
SAMPLED_TEXTS, MOST_TERMS_OF_COLUMN = 20_000, 4500
PERSONAL_SHARE = 0.5  # of the rows, that have a value of their own


@dataclass(frozen=True)
class LevelCounts:
    rows: Counter[str]
    gaps: int
    is_free_text: bool  # then only a sample of the values is counted

    @classmethod
    def of(cls, labels: Labels, is_free_text: bool) -> "LevelCounts":
        gaps, *counts = np.bincount(labels.codes + 1, minlength=1).tolist()
        rows: Counter[str] = Counter()
        for level, count in zip(labels.texts, counts):
            rows[level] += count
        return cls(_sampled(+rows) if is_free_text else +rows, gaps, is_free_text)

    def merge(self, other: "LevelCounts") -> "LevelCounts":
        if len(rows := self.rows + other.rows) > MOST_LEVELS:
            raise TooLargeError(f"a text column has more than {MOST_LEVELS:,} levels; leave it out")
        rows = _sampled(rows) if self.is_free_text else rows
        return LevelCounts(rows, self.gaps + other.gaps, self.is_free_text)

    @property
    def is_personal(self) -> bool:
        """Whether a rare value may name a person. Of such a column, a model keeps the common values alone."""
        total, alone = self.rows.total(), sum(count == 1 for count in self.rows.values())
        addresses = sum("@" in level for level in self.rows) > len(self.rows) / 2
        if self.is_free_text or (
            max(self.rows.values(), default=0) < FEWEST_LEVEL_ROWS and self.may_have_terms
        ):
            return True
        is_long = total + self.gaps >= FEWEST_ROWS_TO_JUDGE
        return addresses or (is_long and alone > PERSONAL_SHARE * total)

    @property
    def may_have_terms(self) -> bool:
        """With few levels, each has rows enough to be learnt by itself."""
        if self.is_free_text or len(self.rows) <= MOST_DENSE_LEVELS:
            return self.is_free_text
        return has_several_words(map(word_breaks, self.rows))

    @property
    def has_many_rare(self) -> bool:
        return sum(count < FEWEST_LEVEL_ROWS for count in self.rows.values()) >= MANY_RARE

    def category(self, name: str, private: bool, drops_rare: bool) -> Category:
        hides = self.is_personal or (private and min(self.rows.values(), default=FEWEST_ROWS) < FEWEST_ROWS)
        fewest = FEWEST_ROWS if hides else FEWEST_LEVEL_ROWS if drops_rare else 1
        levels = sorted(level for level, count in self.rows.items() if count >= fewest)
        pooled = self.rows.total() - sum(self.rows[level] for level in levels)
        if hides and levels and 0 < pooled < FEWEST_ROWS:
            # Any new value would get the target of those few rows.
            levels.remove(min(levels, key=self.rows.__getitem__))
        return Category(name, tuple(levels), self.gaps > 0, sparse=False, pooled=hides)


def categories_and_texts(
    columns: Mapping[str, LevelCounts],
    most_terms: int,
    private: bool,
    idle: Collection[str],
) -> tuple[tuple[Category, ...], tuple[Terms, ...]]:
    """The categories with many levels come last, the largest at the very end."""
    wordy = [name for name, counts in columns.items() if counts.may_have_terms]
    most = min(most_terms // max(len(wordy), 1), MOST_TERMS_OF_COLUMN)
    texts = {
        name: terms for name in wordy if (terms := Terms.learnt(name, _sampled(columns[name].rows), most))
    }
    categories = [counts.category(name, private, name in idle) for name, counts in columns.items()]
    # Where only a few rows have a value, that alone may tell.
    seldom = {
        name
        for name, counts in columns.items()
        if 0 < counts.rows.total() < min(FEWEST_ROWS_TO_JUDGE, counts.gaps)
    }
    categories = [one for one in categories if one.levels or one.name in {*texts, *seldom}]
    room, sparse = MOST_DENSE_COLUMNS, set()
    for category in sorted(categories, key=lambda category: category.size):
        room -= category.size
        if room < 0 or category.size > MOST_DENSE_LEVELS:
            sparse.add(category.name)
    categories = [replace(category, sparse=category.name in sparse) for category in categories]
    return tuple(sorted(categories, key=lambda one: one.size * one.sparse)), tuple(texts.values())


def _sampled(rows: Counter[str]) -> Counter[str]:
    """The values with the smallest hashes, which are the same however the table is cut."""
    if len(rows) <= SAMPLED_TEXTS:
        return rows
    texts = list(rows)
    chosen = np.argsort(text_hashes(texts))[:SAMPLED_TEXTS]
    return Counter({texts[place]: rows[texts[place]] for place in chosen})
