"""All that is decided before anything is fitted: the candidates, their routes, and how rows are held out."""

import math
from dataclasses import dataclass, replace

from ridgekit.bases.specs import Named, Polynomial
from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.additive_spline import MOST_FEATURES
from ridgekit.tuning.offset_fit import beside_offset
from ridgekit.tuning.recipe import Recipe, named_recipe
from ridgekit.tuning.routes.kernel_routes import EXACT_ROWS
from ridgekit.tuning.selection import Selection
from ridgekit.tuning.settings import CRITERIA, is_word
from ridgekit.tuning.training import Training
from ridgekit.tuning.untuned import has_one_group, unmeasurable_classes, untuned, without_groups
from ridgekit.tuning.validation_choice import choose_validation
from ridgekit.validation.splits import TRAINING_ROWS


@dataclass(frozen=True)
class Plan:
    training: Training  # with its validation
    recipe: Recipe
    candidates: tuple[Candidate, ...]
    notices: tuple[str, ...] = ()
    unknown: str | None = None  # why the error on new rows cannot be measured, if so

    def __str__(self) -> str:
        training, dataset = self.training, self.training.dataset
        lines = [
            f"Rows: {training.rows:,}, {'in memory' if dataset.in_memory else 'streamed'}",
            f"Encoded columns: {len(dataset.encoding.owners):,}",
            f"Loss: {training.loss.name}",
            f"Validation: {training.validation.name}",
        ]
        for candidate in self.candidates:
            routes = dict.fromkeys(route.name for route in candidate.routes)
            lines.append(f"Route of the {candidate.name} basis: {'; or '.join(routes)}")
        return "\n  ".join(["Plan", *lines])

    def run(self) -> Selection:
        return beside_offset(self.training, self._selection)

    def _selection(self, training: Training) -> Selection:
        fits, notices = list[CandidateFit](), list(self.notices)
        for number, candidate in enumerate(self.candidates):
            training.tell(f"Fitting the {candidate.name} basis", number / len(self.candidates))
            try:
                fits += filter(None, [candidate.fit(training, fits)])
            except TooLargeError as error:
                if not (self.recipe.may_skip and fits):
                    raise
                notices.append(f"The {candidate.name} basis was not tried. {error}.")
        training.tell("Choosing", 0.97)
        selection = self.recipe.combine(training, fits)
        return replace(selection, notices=(*notices, *selection.notices))


def planned(training: Training, recipe: Recipe) -> Plan:
    settings, unknown = training.settings, None
    if is_word(settings.cv, *CRITERIA) and (not training.has_closed_form or settings.scorer is not None):
        raise RidgekitError(
            f"cv={settings.cv!r} is a formula for the squared loss alone; use 'loo' or a number of folds"
        )
    if is_word(settings.cv, "auto") and has_one_group(training.dataset):
        training, unknown = (
            replace(training, dataset=without_groups(training.dataset)),
            "all rows are in one group",
        )
    candidates, notices = _with_routes(training, recipe)
    # One validation serves all candidates, so it asks no more than the least able route can give.
    ability = min(route.ability for candidate in candidates for route in candidate.routes)
    most = max(_most_coefficients(basis, training.columns.count) for basis in training.bases)
    coefficients = max(len(training.dataset.encoding.owners), most)
    validation = choose_validation(settings.cv, training.dataset, ability, coefficients, training.seed)
    if not (lone := unmeasurable_classes(training.dataset)):
        return Plan(replace(training, validation=validation), recipe, candidates, notices, unknown)
    recipe = named_recipe((settings := untuned(training)).bases())
    training = replace(training, settings=settings, bases=recipe.bases, validation=TRAINING_ROWS)
    return Plan(training, recipe, *_with_routes(training, recipe), lone)


def _most_coefficients(basis: Named, columns: int) -> int:
    if isinstance(basis, Polynomial) and isinstance(basis.degree, int):
        return min(math.comb(columns + basis.degree, columns), EXACT_ROWS)
    return {"linear": 0, "spline": MOST_FEATURES}.get(basis.name, EXACT_ROWS)


def _with_routes(training: Training, recipe: Recipe) -> tuple[tuple[Candidate, ...], tuple[str, ...]]:
    """The candidates that have something to try, and a notice if the table is too large to plan them all."""
    candidates = []
    try:
        for candidate in recipe.candidates(training):
            candidates += [candidate] * bool(candidate.routes)
    except TooLargeError as error:
        if not (recipe.may_skip and candidates):
            raise
        return tuple(candidates), (f"The curved bases were not tried. {error}.",)
    return tuple(candidates), ()
