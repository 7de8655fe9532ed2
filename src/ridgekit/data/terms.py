"""Text as TF-IDF vectors: one of its words, and one of the runs of characters within them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from ridgekit.linalg.backend import Array, Floats, scipy_module

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
# The scripts from Devanagari to Thai write vowels as marks, which are no word characters to `re`.
WORD = re.compile(rf"[{IDEOGRAPHS}]|(?:[^\W_{IDEOGRAPHS}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0e7f])+")
ASCII_WORD = re.compile("[a-z0-9]+")  # the same for ASCII text in lower case, and much quicker
WORD_BREAK = re.compile(rf"\s+|[{IDEOGRAPHS}]")
GRAM_LENGTHS = (3, 4)
# Runs of characters serve names and misspellings. A long text has words enough.
WORDS_WITH_GRAMS = 24
# A term or a level in fewer rows than this could single a person out.
FEWEST_ROWS = 5
MOST_COMMON_SHARE = 0.9


@dataclass(frozen=True)
class Terms:
    """A column for each word, and then one for each n-gram. Both parts of a row have length 1, or 0."""

    name: str
    words: tuple[str, ...]
    grams: tuple[str, ...]
    idf: Floats  # −log of the share of the texts that have the term

    @classmethod
    def learnt(cls, name: str, rows_of_text: Mapping[str, int], most: int) -> "Terms | None":
        """None where few texts share a word, as with "Customer 1234"."""
        split = [_words(text) for text in rows_of_text]
        rows = np.array(list(rows_of_text.values()), dtype=np.float64)
        (has_word, words), (has_gram, grams) = _all_words(split), _all_grams(split)
        word_places = _common(has_word, rows, most - most // 3)
        spelled = [place for place in word_places if not words[place].isdecimal()]
        if np.mean(has_word[:, spelled].sum(axis=1) > 0) < 0.25:
            return None
        gram_places = _common(has_gram, rows, most // 3)
        texts = np.concatenate([has_word.sum(axis=0)[word_places], has_gram.sum(axis=0)[gram_places]])
        return cls(
            name,
            tuple(words[place] for place in word_places),
            tuple(grams[place] for place in gram_places),
            np.log(len(split) / texts),
        )

    @property
    def outputs(self) -> list[str]:
        words = (f"{self.name} has the word {word}" for word in self.words)
        return [*words, *(f"{self.name} has '{gram}'" for gram in self.grams)]

    @property
    def size(self) -> int:
        return len(self.idf)

    @property
    def per_row(self) -> float:
        """How many terms a text has on average."""
        return float(np.exp(-self.idf).sum())

    def encode(self, texts: Sequence[str]) -> Array:
        """A row for each text."""
        words, grams = self._places

        @cache
        def grams_of(word: str) -> set[int | None]:
            return set(map(grams.get, _grams(word)))

        def found() -> Iterator[set[Any]]:
            for split in map(_words, texts):
                yield set(map(words.get, split))
                yield set().union(*map(grams_of, split[:WORDS_WITH_GRAMS]))

        columns, ends = _packed(found())
        values, parts = 1 + self.idf[columns], np.arange(len(ends) - 1).repeat(np.diff(ends))
        values /= np.sqrt(np.bincount(parts, values * values))[parts]
        return scipy_module("sparse").csr_array((values, columns, ends[::2].copy()), (len(texts), self.size))

    @cached_property
    def _places(self) -> tuple[dict[str, int], dict[str, int]]:
        return _numbered(self.words), _numbered(self.grams, len(self.words))


def word_breaks(text: str) -> int:
    return len(WORD_BREAK.findall(text.strip()))


def has_several_words(breaks: Iterable[int]) -> bool:
    """Whether texts with these counts of `word_breaks` are names or sentences, rather than codes."""
    counts = Counter(map(bool, breaks))
    return counts[True] > counts.total() / 3


def _words(text: str) -> list[str]:
    return (ASCII_WORD if text.isascii() else WORD).findall(text.casefold())


def _grams(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + n] for n in GRAM_LENGTHS for start in range(len(padded) - n + 1)]


def _numbered(terms: Iterable[str], first: int = 0) -> dict[str, int]:
    return {term: place for place, term in enumerate(terms, first)}


def _packed(sets: Iterable[set[Any]]) -> tuple[Array, Array]:
    """The columns and the rows' ends of a CSR matrix with a row for each set of places. None is no place."""
    columns: list[int] = []
    ends = [0]
    for places in sets:
        places.discard(None)
        columns += sorted(places)  # so that equal sets are summed alike, in every process
        ends.append(len(columns))
    return np.fromiter(columns, np.int32, len(columns)), np.array(ends)


def _all_words(lists: list[list[str]]) -> tuple[Array, list[str]]:
    """A sparse matrix with a row for each list and a 1 for each of its terms, and those terms in order."""
    distinct = sorted(set().union(*lists))
    place = _numbered(distinct).get
    columns, ends = _packed(set(map(place, terms)) for terms in lists)
    shape = len(lists), len(distinct)
    return scipy_module("sparse").csr_array((np.ones(len(columns)), columns, ends), shape), distinct


def _all_grams(split: list[list[str]]) -> tuple[Array, list[str]]:
    """Each distinct word is cut up once."""
    heads, words = _all_words([words[:WORDS_WITH_GRAMS] for words in split])
    of_word, grams = _all_words([_grams(word) for word in words])
    return (heads @ of_word).sign(), grams


def _common(presence: Array, rows: Floats, most: int) -> list[int]:
    """The terms in most texts. One that a single text has adds nothing to that text's level."""
    texts = presence.sum(axis=0)
    useful = (rows @ presence >= FEWEST_ROWS) & (texts > 1) & (texts <= MOST_COMMON_SHARE * len(rows))
    return sorted(np.argsort(-texts * useful, kind="stable")[: min(most, useful.sum())].tolist())
