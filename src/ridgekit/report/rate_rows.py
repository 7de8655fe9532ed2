"""The rate table as text, for the summary and the page alike."""

import math

from ridgekit.model.model import Model
from ridgekit.model.rates import rates
from ridgekit.report.wording import number, printable

LEVEL = 0.95


def rate_rows(model: Model, target: int) -> tuple[str, str, list[str], list[list[str]]]:
    """A title, a caption, the header and the rows. The first two columns hold text."""
    (at_base, table), odds = rates(model, target, LEVEL), model.target.classes is not None
    title = "Odds ratios" if odds else "Rate table"
    if model.target.count > 1:
        title += f" of {printable(model.target.labels[target])}"
    caption = (
        f"At the base levels, with every number 0, the {'odds are' if odds else 'rate is'} "
        f"{number(at_base, 4)}. A number's factor is for one unit more."
    )
    header = [
        "column",
        "level",
        "odds ratio" if odds else "relativity",
        f"{LEVEL:.0%} from",
        "to",
        "exposure",
    ]
    rows = [
        [
            printable(rate.column),
            printable(rate.level or ""),
            *(
                ["1", "(base)", ""]
                if rate.is_base
                else map(_factor, (rate.relativity, rate.lower, rate.upper))
            ),
            "" if math.isnan(rate.exposure) else number(rate.exposure, 4),
        ]
        for rate in table
    ]
    return title, caption, header, rows


def _factor(value: float) -> str:
    """With digits enough to tell it from 1."""
    if math.isnan(value):
        return ""
    return number(
        value, 4 if value == 1 or abs(value - 1) > 0.01 else min(3 - int(math.log10(abs(value - 1))), 9)
    )
