"""The kernel's shape, widths and centres."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ridgekit.bases.kernel import KernelMap, KernelStack
from ridgekit.bases.maps import Affine
from ridgekit.bases.shapes import SHAPES
from ridgekit.bases.specs import Kernel, choices
from ridgekit.data.source import MemorySource, sample_rows
from ridgekit.data.validation import LeaveOut
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Mask
from ridgekit.losses.regression import Squared
from ridgekit.solvers.solver import Solution
from ridgekit.tuning.kernel_routes import Recipe, centre_count, kernel_trial
from ridgekit.tuning.screening import sufficient_trial
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import Spec, is_word
from ridgekit.tuning.trial import Best, Contest, Entry, honest, restated
from ridgekit.tuning.widths.blind import blind_sets, row_units
from ridgekit.tuning.widths.learning import learn_metrics, widths_by_name
from ridgekit.tuning.widths.scale import search_scale

# A smooth and a rough kernel err in different places, so they blend well.
LEARNT_SHAPES = ["matern52", "laplace"]
SHARED_SEARCH_ROWS = 700
# Stands in for the infinite width of a column that does not count.
ENDLESS_WIDTH = 1e100


def kernel_entries(contest: Contest, basis: Kernel) -> list[Entry]:
    """The best kernel. The default basis gets each learnt one, to blend them."""
    setup, best, entries = contest.setup, Best(), []
    if setup.spec.penalty is not None:
        raise RidgekitError(
            "a kernel's penalty is θᵀKθ; use `penalty` with a linear, polynomial, spline or RBF basis"
        )
    for width, centers in itertools.product(choices(basis.width), choices(basis.centers)):
        learnt = is_word(width, "auto")
        count = centre_count(setup, centers, learnt)
        shapes = _shapes(basis, LEARNT_SHAPES if learnt else list(SHAPES))
        if learnt:
            entries += _learnt_entries(contest, shapes, centers, count)
            if not setup.spec.automatic and setup.rows <= SHARED_SEARCH_ROWS:
                # A few noisy rows may not bear a width for each column, and here no simpler basis stands by.
                equal = dict.fromkeys(setup.dataset.encoding.used, _shared_width(setup, shapes[0]))
                best.offer(kernel_trial(contest, _textbook(setup, shapes[0], equal, centers), count))
            continue
        for shape in shapes:
            given = _shared_width(setup, shape) if is_word(width, "shared") else width
            best.offer(kernel_trial(contest, _textbook(setup, shape, given, centers), count))
    if setup.spec.automatic:
        return entries
    if not (entries := best.entries + entries):
        # No column varies, so there was no width to learn.
        return kernel_entries(contest, replace(basis, width=1.0))
    return [min(entries, key=lambda entry: entry.merit)]


def scaled_by(setup: Setup, width: Any) -> Affine:
    """The inputs of the basis over a width, or over a dict of them."""
    widths = width
    if isinstance(width, Mapping):
        finite = {column: min(value, ENDLESS_WIDTH) for column, value in width.items()}
        widths = setup.per_column("width", finite, default=None)[: setup.columns]
    return Affine(setup.centring.shift, setup.centring.factor / widths)


def typical_distance(setup: Setup, embedding: Affine) -> float:
    return float(np.sqrt(setup.scales.variance @ embedding.factor**2)) or 1.0


def _shapes(basis: Kernel, automatic: list[str]) -> list[str]:
    named = (automatic if shape == "auto" else [shape] for shape in choices(basis.shape))
    return list(dict.fromkeys(itertools.chain(*named)))


def _textbook(setup: Setup, shape: str, width: Any, centers: Any) -> Recipe:
    width = dict(width) if isinstance(width, Mapping) else float(width)
    return Recipe(Kernel(shape, width, centers), scaled_by(setup, width))


def _shared_width(setup: Setup, shape: str) -> float:
    """By exact fits to a sample of the rows."""
    rows, units = sample_rows(len(setup.block), SHARED_SEARCH_ROWS, setup.seed), row_units(setup)
    units = None if units is None else np.unique(units[rows], return_inverse=True)[1]
    dataset = replace(setup.dataset, source=MemorySource(replace(setup.block[rows], place=0)))
    spec = Spec(
        alpha=setup.spec.alpha if setup.has_closed_form else "auto", fit_intercept=setup.spec.fit_intercept
    )
    some = replace(
        setup, spec=spec, dataset=dataset, validation=LeaveOut(units), loss=Squared(), irreducible=0.0
    )

    def merit(width: float) -> float:
        return kernel_trial(Contest(some), _textbook(setup, shape, width, "rows"), None).merit

    return search_scale(merit, typical_distance(setup, setup.centring))


def _learnt_entries(contest: Contest, shapes: list[str], centers: Any, count: int | None) -> list[Entry]:
    setup, blind, entries = contest.setup, blind_sets(contest.setup), []
    setup.tell("Learning the kernel's widths", 0.3)
    for number, (shape, found) in enumerate(zip(shapes, learn_metrics(setup, shapes, blind) or [])):
        setup.tell(f"Fitting the {shape} kernel", 0.5 + 0.45 * number / len(shapes))
        basis = Kernel(shape, widths_by_name(setup, np.mean([one.spreads for one in found], axis=0)), centers)
        recipes = [Recipe(basis, one.metric.embedding, one.metric.trend, one.alpha) for one in found]
        fits = [
            (sufficient_trial(contest, recipe) or kernel_trial(Contest(setup), recipe, count)).finished()
            for recipe in recipes
        ]
        entry = honest(setup, _averaged(fits, blind), blind)
        # The search's optimism is in every α's error, and is known at the chosen one.
        table = restated(fits[0], entry)
        contest.tables.append((entry.member.basis, table))
        entries.append(replace(entry, table=table))
    return entries


def _averaged(fits: list[Entry], blind: list[Mask]) -> Entry:
    """The mean of the fits. Each row is judged by the fit whose search never saw it."""
    first, members = fits[0], [fit.member for fit in fits]
    if len(fits) == 1:
        return first
    held_out = first.held_out.copy()
    for fit, rows in zip(fits, blind):
        held_out[:, rows] = fit.held_out[:, rows]
    solutions = [member.solution for member in members]
    coef = np.vstack([one.coef for one in solutions])
    intercept = np.mean([one.intercept for one in solutions], axis=0)
    kernels = tuple(member.features for member in members if isinstance(member.features, KernelMap))
    solution = Solution(coef / len(fits), intercept, noise=solutions[0].noise)
    return replace(
        first,
        member=replace(first.member, features=KernelStack(kernels), solution=solution),
        held_out=held_out,
    )
