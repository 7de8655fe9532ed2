"""Typing a data frame's text as a file's is. The reader, and polars with it, is imported only for text."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ridgekit.data.frames import Frame

if TYPE_CHECKING:
    from ridgekit.data.reading.columns import Reading


def text_columns(frame: Frame, names: Iterable[str], stored: Mapping[str, Any]) -> list[str]:
    """Those of `names` that need typing. With a model's `stored` formats, its own levels need none."""
    if not stored:
        return [name for name in names if frame.holds_text(name)]
    known = stored["columns"]
    return [
        name
        for name in names
        if name in known
        and frame.holds_text(name, or_categories=True)
        and not set(known[name].get("levels", ())).issuperset(frame.labels(name).texts)
    ]


def reading_of(frame: Frame, names: Iterable[str], stored: Mapping[str, Any]) -> "Reading | None":
    if not (texts := text_columns(frame, names, stored)):
        return None
    from ridgekit.data.reading.columns import Tallies

    return Tallies.of(frame, texts, stored).decided(stored)


def typed_frame(frame: Frame, names: Iterable[str], stored: Mapping[str, Any]) -> Frame:
    reading = reading_of(frame, names, stored)
    return frame if reading is None else reading.typed(frame)
