"""The inputs of a fit or a score with their text columns typed, in memory or a part at a time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ridgekit.data.frame_text import reading_of, text_columns
from ridgekit.data.frames import Frame, is_frame
from ridgekit.data.rows import Inputs
from ridgekit.data.sources.parts import Part, Parts
from ridgekit.data.sources.source import Result
from ridgekit.data.targets import Task

if TYPE_CHECKING:
    from ridgekit.data.text_typing import TextFormats, TextTallies


def typed_inputs(
    inputs: Inputs, task: Task | None, stored: Mapping[str, Any] | None = None
) -> "tuple[Inputs, TextFormats | None]":
    """With a model's `stored` formats, text is read as it was in training."""
    if not is_frame(inputs.X):
        return inputs, None
    frame = Frame(inputs.X)
    reading = reading_of(frame, _wanted(frame, inputs, task), stored or {})
    return replace(inputs, X=frame if reading is None else reading.typed(frame)), reading


def typed_parts(parts: Parts, task: Task | None) -> "tuple[Parts, TextFormats | None]":
    """Text costs one more pass, so that its types come from every part."""
    first = parts.first()
    if not is_frame(first.X) or not text_columns(frame := Frame(first.X), _wanted(frame, first, task), {}):
        return parts, None
    from ridgekit.data.text_typing import TextTallies

    reading = parts.fold(partial(_tallies, task), TextTallies.merge).decided({})
    return _TypedParts(parts, reading), reading


def _wanted(frame: Frame, inputs: Inputs, task: Task | None) -> Iterable[str]:
    """Classes and groups stay as they were given."""
    frame.require(inputs.named)
    labels = [*(inputs.target_names or ())] if task == "classification" else []
    labels += [inputs.groups] if isinstance(inputs.groups, str) else []
    return [
        name
        for name in dict.fromkeys([*(inputs.features or frame.names), *inputs.named])
        if name not in labels
    ]


def _tallies(task: Task | None, part: Part) -> "TextTallies":
    from ridgekit.data.text_typing import TextTallies

    frame = Frame(part.inputs.X)
    return TextTallies.of(frame, text_columns(frame, _wanted(frame, part.inputs, task), {}), {})


@dataclass(frozen=True)
class _TypedParts:
    parts: Parts
    reading: "TextFormats"

    @property
    def count(self) -> int | None:
        return self.parts.count

    def first(self) -> Inputs:
        return _typed(self.reading, self.parts.first())

    def fold(self, function: Callable[[Part], Result], merge: Callable[[Result, Result], Result]) -> Result:
        return self.parts.fold(partial(_of_typed, self.reading, function), merge)


def _typed(reading: "TextFormats", inputs: Inputs) -> Inputs:
    return replace(inputs, X=reading.typed(Frame(inputs.X)))


def _of_typed(reading: "TextFormats", function: Callable[[Part], Result], part: Part) -> Result:
    return function(replace(part, inputs=_typed(reading, part.inputs)))
