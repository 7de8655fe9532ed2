"""SQL expressions, and one query that works out each shared expression once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from string import Formatter

import numpy as np

from ridgekit.errors import RidgekitError

# Without an OFFSET, SQLite merges the steps again, and the query grows exponentially.
KEPT_APART = "LIMIT 1000000000000000000 OFFSET 0"
INDENT = "\n    "


@dataclass(frozen=True, eq=False)
class Expression:
    """Users' text is only ever a part, never the template."""

    template: str
    parts: tuple["Expression | str", ...]
    is_cheap: bool = False  # enough to be repeated wherever it is used
    is_repeated: bool = False  # by the database itself, as the subject of a CASE is


def number(value: float) -> str:
    """With an exponent, as a literal without one is a decimal of limited range."""
    if np.isnan(value):
        return "NULL"
    text = repr(float(np.clip(value, -1e308, 1e308)))
    text = text if "e" in text else text.removesuffix(".0") + "e0"
    return f"({text})" if text.startswith("-") else text


def quoted(text: str, mark: str) -> str:
    """A name between " marks, or a text between ' marks."""
    if "\0" in text:
        raise RidgekitError(f"SQL cannot hold the NUL character in {text!r}; remove it and fit again")
    return mark + text.replace(mark, 2 * mark) + mark


def select(outputs: Mapping[str, Expression], taken: Iterable[str]) -> str:
    """From the table `input`. No step's column gets one of the names that are `taken`."""
    prefix, names = "_ridgekit_", [name.lower() for name in taken]
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    steps = _Steps(outputs.values(), prefix)
    columns = [f"{steps.written(expression)[0]} AS {name}" for name, expression in outputs.items()]
    source, earlier = "input", []
    for step in range(1, len(steps.columns) + 1):
        earlier.append(
            f"{prefix}step{step} AS (\n  {_select(['*', *steps.columns[step]], source)} {KEPT_APART}\n)"
        )
        source = f"{prefix}step{step} AS input"
    return (f"WITH {', '.join(earlier)}\n" if earlier else "") + _select(columns, source) + "\n"


def _select(columns: list[str], source: str) -> str:
    return f"SELECT{INDENT}{f',{INDENT}'.join(columns)}\n  FROM {source}"


class _Steps:
    def __init__(self, outputs: Iterable[Expression], prefix: str) -> None:
        self.columns: dict[int, list[str]] = defaultdict(list)
        self._prefix, self._uses = prefix, Counter[Expression]()
        self._named: dict[Expression, tuple[str, int]] = {}
        waiting = list(outputs)
        while waiting:
            self._uses[expression := waiting.pop()] += 1
            if expression.is_cheap or self._uses[expression] == 1:
                fields = (int(field) for _, field, _, _ in Formatter().parse(expression.template) if field)
                waiting += [part for k in fields if isinstance(part := expression.parts[k], Expression)]

    def written(self, expression: Expression | str) -> tuple[str, int]:
        """The text, and the last step whose columns it reads."""
        if isinstance(expression, str):
            return expression, 0
        if expression in self._named:
            return self._named[expression]
        texts, steps = zip(*map(self.written, expression.parts))
        text, step = expression.template.format(*texts), max(steps)
        if expression.is_repeated or (self._uses[expression] > 1 and not expression.is_cheap):
            name = f"{self._prefix}{len(self._named) + 1}"
            self.columns[step + 1].append(f"{text} AS {name}")
            text, step = self._named[expression] = name, step + 1
        return text, step
