"""What the user can say about a file, and the limits on what is read."""

import codecs
from dataclasses import dataclass

from ridgekit.errors import RidgekitError

MAX_COLUMNS = 100_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_SHEET_CELLS = 200_000_000
MAX_WORKBOOK_BYTES = 4_000_000_000


@dataclass(frozen=True)
class ReadOptions:
    """Settles what a file leaves open. `text` names columns that are categories whatever they look like."""

    encoding: str = "utf-8"
    decimal: str | None = None
    sheet: str | None = None
    na: tuple[str, ...] = ()
    date_order: str | None = None
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise RidgekitError(f"--decimal is '.' or ',', not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise RidgekitError(f"--date-order is 'dmy', 'mdy' or 'ymd', not {self.date_order!r}")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise RidgekitError(
                f"--encoding {self.encoding!r} is not a text encoding; try cp1252 or utf-16"
            ) from None
