"""All that must be known of a table before its rows can be encoded, gathered a part at a time."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ridgekit.data.column_kinds import ColumnKinds, Profile
from ridgekit.data.column_statistics import ColumnStatistics
from ridgekit.data.rows import Rows
from ridgekit.data.sources.parts import Part, Parts
from ridgekit.data.targets import TargetValues, Task

# The levels of a column that may yet turn out to be an identifier are not counted past this number.
MOST_LEVELS_ON_TRIAL = 50_000


@dataclass(frozen=True)
class Census:
    profile: Profile | None  # None for an array
    survey: ColumnStatistics | None  # None if the layout that it was made by has proved wrong, or doubtful
    answers: TargetValues  # without rows: only the target's names and type
    classes: Counter[Any]
    used: list[int]  # of each part
    offered: int
    without_target: int
    has_target_gaps: bool

    @classmethod
    def of(cls, rows: Rows, layout: ColumnKinds, profile: Profile | None = None) -> "Census":
        survey = rows.survey(layout) if profile is None or profile.suits(layout) else None
        answers, classes = rows.answers.take(np.arange(0)), rows.answers.class_weights(rows.weight)
        return cls(
            profile,
            survey,
            answers,
            classes,
            [len(rows)],
            rows.offered,
            rows.without_target,
            rows.has_target_gaps,
        )

    def merge(self, other: "Census") -> "Census":
        profile = self.profile and other.profile and self.profile.merge(other.profile)
        survey = self.survey and other.survey and self.survey.merge(other.survey)
        if profile and survey and sum(len(counts.rows) for counts in survey.levels) > MOST_LEVELS_ON_TRIAL:
            survey = None
        return Census(
            profile,
            survey,
            self.answers if any(self.used) else other.answers,
            self.classes + other.classes,
            self.used + other.used,
            self.offered + other.offered,
            self.without_target + other.without_target,
            self.has_target_gaps or other.has_target_gaps,
        )


def taken_census(parts: Parts, task: Task, guess: ColumnKinds) -> tuple[Census, ColumnKinds]:
    """One pass if the whole table bears out the `guess` that its first part suggested, and else two."""
    census = parts.fold(partial(_census_of, task, guess, guess.inputs is not None), Census.merge)
    layout = guess if census.profile is None else census.profile.layout()
    if census.survey is None or layout.columns != guess.columns:
        census = parts.fold(partial(_census_of, task, layout, False), Census.merge)
    return census, layout


def _census_of(task: Task, layout: ColumnKinds, profiled: bool, part: Part) -> Census:
    rows = Rows(part.inputs, task, part.first_row)
    return Census.of(rows, layout, Profile.of(rows) if profiled else None)
