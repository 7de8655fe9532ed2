"""Which spellings in a column of words are missing, and which are the same category."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from ridgekit.tables.reading.spellings import MISSING, folded

LETTERS_IN_AN_ALPHABET = 10


def na_is_a_code(levels: Collection[str]) -> bool:
    """Whether NA stands among two-letter codes, where it is Namibia or North America."""
    others = [level.upper() for level in levels if level not in MISSING]
    codes = {level for level in others if re.fullmatch("[A-Z]{2}", level)}
    return "NA" in levels and len(codes) >= 2 and len(codes) >= 0.75 * len(set(others))


def respellings(levels: Counter[str], known: Collection[str] | None) -> dict[str, str]:
    """From each variant of a category to the model's `known` spelling, or else to its commonest one."""
    if known is not None:
        groups, exact = _by_letters(known), set(known)
        if _case_has_meaning(groups):
            return {}
        return {
            level: groups[folded(level)][0]
            for level in levels
            if level not in exact and folded(level) in groups
        }
    groups = _by_letters(level for level, _ in levels.most_common())
    if _case_has_meaning(groups):
        return {}
    return {variant: usual for usual, *variants in groups.values() for variant in variants}


def _by_letters(levels: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for level in levels:
        groups[folded(level)].append(level)
    return groups


def _case_has_meaning(groups: dict[str, list[str]]) -> bool:
    clashes = {letters: group for letters, group in groups.items() if len(group) > 1}
    if all(len(letters) == 1 for letters in groups):
        return len(groups) == len(clashes) == 1 or len(clashes) >= LETTERS_IN_AN_ALPHABET
    for letters, group in clashes.items():
        mixed = [level for level in group if level not in (level.lower(), level.upper())]
        is_genotype = mixed and re.fullmatch(r"(?:([a-z])\1/?)+|([a-z])/\2", letters)
        # Typing slips give lower, upper and title case. Two other patterns in one word are identifiers.
        is_identifier = " " not in letters and sum(level != level.title() for level in mixed) > 1
        if is_genotype or is_identifier:
            return True
    return False
