"""Text as TF-IDF vectors: one of its words, and one of the runs of characters within them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgekit.linalg.backend import Array, Floats, scipy_module

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
# The scripts from Devanagari to Thai write vowels as marks, which are no word characters to `re`.
WORD = re.compile(rf"[{IDEOGRAPHS}]|(?:[^\W_{IDEOGRAPHS}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0e7f])+")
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
        split, sparse = [_words(text) for text in texts], scipy_module("sparse")
        heads, distinct = _all_words([words[:WORDS_WITH_GRAMS] for words in split])
        grams = heads @ _presence(map(_grams, distinct), self._places[1])
        parts = _presence(split, self._places[0]), grams
        for part, idf in zip(parts, np.split(self.idf, [len(self.words)])):
            part.data = 1 + idf[part.indices]
            part.data /= np.repeat(np.sqrt(part.power(2).sum(axis=1)), np.diff(part.indptr))
        return sparse.hstack(parts, format="csr")

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        return [_numbered(terms) for terms in (self.words, self.grams)]


def word_breaks(text: str) -> int:
    return len(WORD_BREAK.findall(text.strip()))


def has_several_words(breaks: Iterable[int]) -> bool:
    """Whether texts with these counts of `word_breaks` are names or sentences, rather than codes."""
    counts = Counter(map(bool, breaks))
    return counts[True] > counts.total() / 3


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def _grams(word: str) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + n] for n in GRAM_LENGTHS for start in range(len(padded) - n + 1)]


def _numbered(terms: Iterable[str]) -> dict[str, int]:
    return {term: place for place, term in enumerate(terms)}


def _presence(lists: Iterable[list[str]], places: dict[str, int]) -> Array:
    """A sparse matrix with a row for each list, and a 1 for each of its terms that has a place."""
    found = [{places[term] for term in terms if term in places} for terms in lists]
    ends = np.cumsum([0, *map(len, found)])
    columns = np.fromiter((place for row in found for place in row), np.int32, ends[-1])
    return scipy_module("sparse").csr_array((np.ones(len(columns)), columns, ends), (len(found), len(places)))


def _all_words(lists: list[list[str]]) -> tuple[Array, list[str]]:
    distinct = sorted({term for terms in lists for term in terms})
    return _presence(lists, _numbered(distinct)), distinct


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
