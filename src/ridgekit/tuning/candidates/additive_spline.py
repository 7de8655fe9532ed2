"""The additive model. The marginal likelihood sets each term's penalty, and α multiplies them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ridgekit.bases.b_splines import SplineMap
from ridgekit.bases.feature_maps import Penalty
from ridgekit.bases.specs import Spline, choices
from ridgekit.linalg.backend import Floats, Mask, to_numpy
from ridgekit.solvers.binned import Binned, BinnedPrimal
from ridgekit.solvers.primal.primal_solver import partitions_of
from ridgekit.solvers.primal.summary_fit import summary_bytes
from ridgekit.solvers.smoothness import Posterior, tuned_variances, unshrunk
from ridgekit.solvers.solver import Solution, Solver
from ridgekit.tuning.candidate import Candidate, CandidateFit
from ridgekit.tuning.candidates.linear import penalty_factors
from ridgekit.tuning.candidates.spline_effects import with_effects
from ridgekit.tuning.candidates.spline_layout import SplineLayout
from ridgekit.tuning.candidates.working_problem import Expansion, WorkingProblem, sample_of
from ridgekit.tuning.monotone import directions
from ridgekit.tuning.routes.feature_routes import FeatureRoute, elastic_route, feature_route
from ridgekit.tuning.search import fitted, rescored, solved, tuned_alpha, with_path_moved
from ridgekit.tuning.settings import is_word
from ridgekit.tuning.training import Training
from ridgekit.validation.outer_folds import row_units
from ridgekit.validation.splits import TRAINING_ROWS, Folds, Listed, Partition, grouped_folds

MOST_FEATURES = 2000
# Tuning inverts a matrix of the features at every step, and for other losses one for each target.
MOST_TUNED_FEATURES, MOST_TUNED_TARGETS, FEWEST_ROWS = 2500, 32, 12
MOST_ROUNDS, SETTLED_DF, SETTLED_SHARE = 6, 0.5, 0.05
MOST_QUICK_CURVES, QUICK_ROUNDS = 16, 2
OUTER_FOLDS = 3
CONSTRAINED_ALPHAS = np.array([0.1, 0.3, 1, 3])
# With fewer rows to a term, one penalty for all may do better. With more, tuning flatters no held-out error.
FEW_ROWS_PER_TERM, MANY_ROWS_PER_TERM = 15, 200
CLEAR_NATS = 1.5
# A removed line keeps its place among the features, with this many degrees of freedom.
NO_DF = 1e-7


def spline(training: Training, basis: Spline) -> Candidate:
    """The best of its numbers of knots."""
    options = [_Additive.of(training, knots, MOST_FEATURES) for knots in choices(basis.knots)]

    def fit(training: Training, _: Sequence[CandidateFit]) -> CandidateFit:
        fits = [option.fit(training) for option in options]
        return replace(min(fits, key=lambda one: one.merit), tried=sum((one.tried for one in fits), ()))

    return Candidate("spline", [option.route for option in options], fit)


def spline_if_curved(training: Training, most_features: int) -> Candidate:
    """Nothing to try if no column has three values, or if the columns are too many for even small curves."""
    option = _Additive.of(training, "auto", most_features)
    layout = option.layout
    # Beside other candidates, tuning has to be quick, and to have the rows for it.
    if (
        len(layout.flexible) <= MOST_QUICK_CURVES
        and layout.features.size <= most_features
        and training.rows >= FEW_ROWS_PER_TERM * len(layout.starts)
    ):
        fit = replace(option, rounds=QUICK_ROUNDS + (not training.loss.is_squared)).fit
    else:
        # No features need be kept back for finer curves.
        option = _Additive.of(training, "auto", 2 * most_features)
        fit = option.plain
    useful = bool(layout.flexible) and min(option.layout.features.size, training.rows) <= MOST_FEATURES
    return Candidate("spline", [option.route] * useful, lambda training, _: fit(training))


@dataclass(frozen=True)
class _Smoothed:
    """The features of a working problem, each with its prior variance; 0 where it is removed."""

    layout: SplineLayout
    working: WorkingProblem
    variances: Floats

    @cached_property
    def kept(self) -> Mask:
        return (self.variances > 0) | (np.arange(len(self.variances)) < self.working.features.inputs.size)

    @cached_property
    def features(self) -> SplineMap:
        return self.working.features.only(self.kept)

    @cached_property
    def solver(self) -> Solver:
        training, squares = self.working.training, self.working.whole[0].gram.diagonal()
        faint = NO_DF / np.where(squares > 0, squares, 1.0)
        factors = 1 / np.where(self.variances > 0, self.variances, faint)[self.kept]
        problem = training.problem(self.features, Penalty(factors))
        summaries = self.working.summaries(problem, self.kept)
        if self.working.binned:
            return BinnedPrimal(problem, summaries, self.working.binned)
        return _route(training, self.features).solver(training, problem, summaries)

    @property
    def df(self) -> float:
        """Of the first target."""
        return float(Posterior(self.working.whole[0].only(self.kept), self.variances[self.kept]).df.sum())

    def cleared(self, solution: Solution) -> Solution:
        return replace(solution, coef=solution.coef * (self.variances[self.kept] > 0)[:, None])


@dataclass(frozen=True)
class _Additive:
    basis: Spline
    layout: SplineLayout
    route: FeatureRoute
    rounds: int = MOST_ROUNDS

    @classmethod
    def of(cls, training: Training, knots: int | str, most_features: int) -> "_Additive":
        layout = SplineLayout.of(training, knots, most_features)
        return cls(Spline(knots), layout, _route(training, layout.features))

    def fit(self, training: Training) -> CandidateFit:
        if not self._can_tune(training):
            return self.plain(training)
        unmeasured = training.rows < FEWEST_ROWS or training.validation is TRAINING_ROWS
        if training.settings.penalty is not None or unmeasured:
            return self.plain(training, effects=True)
        fit, terms = self._tuned(training), len(self.layout.starts)
        if _rows_are_independent(training) and training.rows >= FEW_ROWS_PER_TERM * terms:
            return fit
        plain = self.plain(training, effects=True)
        return plain if plain.merit < fit.merit - CLEAR_NATS * 2 / training.rows * abs(fit.merit) else fit

    def _can_tune(self, training: Training) -> bool:
        size, settings = self.layout.features.size, training.settings
        problem = training.problem(self.layout.features, Penalty.plain(size))
        copies = 1 if training.loss.is_squared else problem.targets
        return (
            not settings.is_iterative
            and size <= MOST_TUNED_FEATURES
            and copies <= MOST_TUNED_TARGETS
            and training.budget.allows((copies + 1) * summary_bytes(problem, partitions_of(problem)))
        )

    def plain(self, training: Training, effects: bool = False) -> CandidateFit:
        """One penalty for all the columns, or the user's own factors."""
        features = self.layout.features
        factors = penalty_factors(training, len(training.dataset.encoding.owners))[features.columns]
        # A factor of 0 frees a column's straight line. Its curve cannot be fitted without a penalty.
        factors[features.inputs.size :] += factors[features.inputs.size :] == 0
        problem = training.problem(features, Penalty(factors, alike=training.settings.standardize))
        fit = fitted(
            training, self.basis, features, _route(training, features).solver(training, problem, None)
        )
        if not effects:
            return fit
        at = replace(Expansion.at_constants(training), features=features, solution=fit.member.solution)
        working = WorkingProblem.of(training, features, at, ())
        return with_effects(fit, working, 1 / factors.clip(1e-300), np.ones(features.size, dtype=bool))

    def _tuned(self, training: Training) -> CandidateFit:
        outer, partitions = _outer_folds(training, len(self.layout.starts))
        smoothed = self._rounds(training, partitions)
        tuned = tuned_alpha(training, self.basis, smoothed.solver, _alphas(training))
        fit = solved(self.basis, smoothed.features, smoothed.solver, tuned)
        fit = replace(fit, member=replace(fit.member, solution=smoothed.cleared(fit.member.solution)))
        doubted = unshrunk(smoothed.working.whole, smoothed.layout.starts, smoothed.variances)
        fit = with_effects(fit, smoothed.working, doubted, smoothed.kept)
        if outer is None:
            return fit
        # Each row is scored with penalties that were tuned without it.
        held_out = fit.held_out.copy()
        for counts, (_, blind) in zip(outer.train, outer.splits(training.block)):
            if blind.any() and (problems := smoothed.working.part(len(partitions) - 1, counts)):
                theirs = replace(smoothed, variances=tuned_variances(problems, smoothed.layout.starts))
                held_out[:, blind] = theirs.solver.predictions(tuned.alpha)[:, blind]
        return with_path_moved(fit, rescored(training, replace(fit, held_out=held_out)))

    def _rounds(self, training: Training, partitions: tuple[Partition, ...]) -> _Smoothed:
        """Tunes and fits in turn, until no curve wants more knots and the loss's expansion has settled."""
        layout, at, sample = self.layout, Expansion.at_constants(training), sample_of(training)
        squared, binned = training.loss.is_squared, None
        if squared and training.dataset.in_memory and not partitions and training.validation.units is None:
            binned = Binned.if_faster(training.block, layout.features)
        for _ in range(self.rounds):
            if binned and binned.resolves(layout.features):
                working = WorkingProblem.of_bins(training, layout.features, binned)
            else:
                working = WorkingProblem.of(training, layout.features, at, partitions)
            smoothed = _Smoothed(layout, working, tuned_variances(working.whole, layout.starts))
            df = 0.0 if squared else smoothed.df
            settled = squared or (
                at.features is not None and abs(df - at.df) < SETTLED_DF + SETTLED_SHARE * df
            )
            at = replace(at, features=smoothed.features, solution=smoothed.solver.solve(np.ones(1)), df=df)
            if working.binned and not working.binned.suffices(smoothed.features, at.solution):
                binned, settled = None, False
            pulls = to_numpy(at.derivatives(sample)[1] * sample.weights[:, None])
            finer = layout.finer(training.columns.of(sample.X), pulls)
            if finer is not layout and _route(training, finer.features).ability >= self.route.ability:
                layout = finer
            elif settled:
                break
        return smoothed


def _route(training: Training, features: SplineMap) -> FeatureRoute:
    signs = directions(training)[features.columns]
    return (
        elastic_route(training, features.size, signs)
        if signs.any()
        else feature_route(training, features.size)
    )


def _rows_are_independent(training: Training) -> bool:
    """As the marginal likelihood takes them to be."""
    validation = training.validation
    together = training.dataset.grouped or validation.units is not None
    return not together and validation.shuffled


def _alphas(training: Training) -> Floats:
    """The marginal likelihood's choice of 1, as it is steadier than a validation's; or values around it."""
    settings = training.settings
    open_choice = is_word(settings.alpha, "auto") and is_word(settings.cv, "auto") and settings.scorer is None
    if not open_choice or training.alpha_per_target or not _rows_are_independent(training):
        return np.append(np.logspace(-1.5, 3, 19 if training.loss.is_squared else 10), [1e4, 1e6])
    # It knows nothing of constraints, which do some of the penalty's work.
    return CONSTRAINED_ALPHAS if directions(training).any() else np.ones(1)


def _outer_folds(training: Training, terms: int) -> tuple[Partition | None, tuple[Partition, ...]]:
    """Folds to tune the penalties in, and the partitions to summarise, of which the last has their cells."""
    validation, block = training.validation, training.block
    own, units = validation.partitions if isinstance(validation, Folds) else (), row_units(block, validation)
    count = training.rows if units is None or _rows_are_independent(training) else units.max() + 1
    if count >= MANY_ROWS_PER_TERM * terms or (len(own) != 1 and len(block) < training.rows):
        return None, own
    if len(own) != 1:
        labels = grouped_folds(np.arange(len(block)) if units is None else units, OUTER_FOLDS, training.seed)
        outer = Partition.k_fold(Listed(labels), OUTER_FOLDS)
        return outer, (*own, outer)
    # Runs of the validation's own splits, each tuned on the cells that all of them train on.
    (partition,) = own
    runs = np.array_split(np.arange(len(partition.train)), min(len(partition.train), OUTER_FOLDS + 2))
    run_of_split = np.append(np.repeat(np.arange(len(runs)), list(map(len, runs))), -1)
    train = np.array([partition.train[run].min(axis=0) for run in runs])
    return Partition(partition.cells, train, run_of_split[partition.tested_by]), own
