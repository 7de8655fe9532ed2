"""Typing a data frame's text as a file's is. The reader, and polars with it, is imported only for text."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

from ridgekit.data.frames import ISO_DATE, Frame

if TYPE_CHECKING:
    from ridgekit.data.text_typing import TextFormats


class KnownLevels(tuple[str, ...]):
    """A fitted model's levels of one column."""

    def need_no_typing(self, texts: list[str], na: Collection[str]) -> bool:
        """Whether each text is one of them, or plainly a new one: no gap, and no other spelling of one."""
        if self._exact.issuperset(texts):
            return True
        from ridgekit.tables.reading.spellings import MISSING, folded

        return not any(
            text != text.strip() or text in MISSING or text in na or folded(text) in self._folded
            for text in texts
            if text not in self._exact
        )

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(self)

    @cached_property
    def _folded(self) -> frozenset[str]:
        from ridgekit.tables.reading.spellings import folded

        return frozenset(map(folded, self))


def text_columns(frame: Frame, names: Iterable[str], stored: Mapping[str, Any]) -> list[str]:
    """Those of `names` that need typing. `stored` are a fitted model's formats, if there is one."""
    if not stored:
        return [name for name in names if frame.holds_text(name)]
    known, na = stored["columns"], stored.get("na", ())
    return [
        name
        for name in names
        if name in known
        and frame.holds_text(name, or_categories=True)
        and not is_as_expected(frame.labels(name).texts, known[name], na)
    ]


def is_as_expected(texts: list[str], record: Mapping[str, Any], na: Collection[str] = ()) -> bool:
    """A frame reads a model's own levels and ISO dates by itself, ten times as fast for a few rows."""
    if "levels" in record:
        levels: KnownLevels = record["levels"]
        return levels.need_no_typing(texts, na)
    longest = {"date": len("2024-01-31"), "datetime": inf}.get(record.get("type", "datetime"), 0)
    return all(len(text) <= longest and ISO_DATE.fullmatch(text) for text in texts)


def reading_of(frame: Frame, names: Iterable[str], stored: Mapping[str, Any]) -> "TextFormats | None":
    if not (texts := text_columns(frame, names, stored)):
        return None
    from ridgekit.data.text_typing import TextTallies

    return TextTallies.of(frame, texts, stored).decided(stored)


def typed_frame(frame: Frame, names: Iterable[str], stored: Mapping[str, Any]) -> Frame:
    reading = reading_of(frame, names, stored)
    return frame if reading is None else reading.typed(frame)
