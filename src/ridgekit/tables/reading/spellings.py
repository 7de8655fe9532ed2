"""How numbers, dates and missing values are written. The patterns suit both `re` and polars."""

import re
import unicodedata

import polars as pl

_SHEET_ERRORS = {"#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!"}
MISSING = {
    "",
    "NA",
    "na",
    "N/A",
    "n/a",
    "N/a",
    "NaN",
    "nan",
    "NaT",
    "NULL",
    "null",
    "<NA>",
    "\\N",
    "?",
    "***",
}
MISSING |= _SHEET_ERRORS
# In any letter case these are missing among numbers or dates, but among words they can be real categories.
MISSING_AMONG_VALUES = {text.lower() for text in MISSING} | {
    *("none", "nil", "missing", "n.a.", "n.a", "n/d", "n.d.", "(null)", "(blank)", "-nan"),
    *("-", "--", "---", "–", "—", ".", "..", "...", "*", "**", "****", "??", "???"),
}

_SPACES = " \u00a0\u202f\u2009"
CURRENCY = "US\\$|R\\$|[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF"
UNIT = f"%|{CURRENCY}"
INFINITY = r"[+-]?(?i:inf|infinity)"
LEADING_ZERO = r"0[0-9]+"


def _number(decimal: str, thousands: str) -> str:
    gap = f"[{_SPACES}]?"
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}'’{_SPACES}][0-9]{{3}})+"
    lakhs = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" if thousands == "," else ""
    digits = f"(?:(?:{lakhs}{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+−-]?[0-9]+)?"
    before, after = f"(?:(?:{CURRENCY}){gap})?", f"(?:{gap}(?:{UNIT}))?"
    signed = f"(?:[+−–-]?{before}|{before}[+−–-]){digits}{after}"
    return rf"(?:{signed}|{before}\({before}{digits}{after}\)|{before}{digits}-)"


# By decimal mark. A cell such as 1.200 matches both.
NUMBER = {".": _number(".", ","), ",": _number(",", ".")}

_LETTERS = "[a-zA-Zµμ°Ω/][a-zA-Zµμ°Ω/.²³]*"
# A number and the word or two after it. Exports also write "null kg" for a gap.
QUANTITY = (
    f"^([^a-zA-Z]*[0-9]|(?i:null|nan|none|n/a) )([{_SPACES}]?(?:{_LETTERS}(?: {_LETTERS})?|[kcm]?m[23]))$"
)
# What is a unit even with no space before it. Other letters there make a code, as in 3A or 4WD.
UNIT_SYMBOL = "(?!(?:st|nd|rd|th)$)[a-zµμ°/].+|[ghklms°]|[KMGT](?:B|Hz|Wh?)|K[gGmM]|CC|HP|Hz|Nm|Wh"

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}[.]?"
_DAY, _YEAR = "[0-9]{1,2}(?:st|nd|rd|th)?", "(?:[0-9]{4}|[0-9]{2})"
_DATE = "|".join(
    (
        "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        f"[0-9]{{1,2}}[-/][0-9]{{1,2}}[-/]{_YEAR}",
        "[0-9]{2}[-/][0-9]{1,2}[-/][0-9]",
        "[0-9]{1,2}[.] ?[0-9]{1,2}[.] ?[0-9]{4}|[0-9]{2}[.][0-9]{2}[.][0-9]{2}",
        f"{_DAY}[.]?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
        f"{_MONTH}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        f"(?:19|20)[0-9]{{2}}[-/][01][0-9]|(?:{_MONTH}[- ]|[01][0-9]/)[0-9]{{4}}",
    )
)
CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AaPp][Mm])?"
_ZONE = " ?(?:Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)"
MOMENT = f"(?:{_DATE})(?:(?:T|,? +){CLOCK}(?:{_ZONE})?)?|{CLOCK}"


def whole(pattern: str) -> str:
    return f"^(?:{pattern})$"


def folded(name: str) -> str:
    """A name without its letter case and stray spaces."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def is_number(cell: str) -> bool:
    return any(re.fullmatch(pattern, cell) for pattern in NUMBER.values())


def trimmed(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars()


def bare_number(text: pl.Expr, decimal: str) -> pl.Expr:
    """A cell that matches `NUMBER[decimal]`, reduced to its sign, digits, point and exponent."""
    text = text.str.replace_all(f"{UNIT}|[{_SPACES}'’){',' if decimal == '.' else '.'}]", "")
    return text.str.replace_many(["−", "–", "(", ","], ["-", "-", "-", "."]).str.replace("^(.+)-$", "-$1")
