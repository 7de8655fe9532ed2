"""One setting of one basis, with α tuned."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ridgekit.bases.maps import FeatureMap, LinearMap
from ridgekit.bases.polynomial import PolynomialMap
from ridgekit.bases.specs import Basis
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array, Floats, Mask
from ridgekit.model.predictor import Member
from ridgekit.solvers.solver import Solver
from ridgekit.tuning import judging
from ridgekit.tuning.alpha import best_rows, search_alpha
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import by_name_or_position, is_word

# A scorer may be flat in α or jump, so refining it far would only chase noise.
SCORER_TOLERANCE = 1e-4
# Numbers that a model keeps of each target's errors, and of its coefficients, along α.
MOST_ERRORS_KEPT, LONGEST_PATH = 250_000, 200_000

Table = dict[str, Array]


@dataclass(frozen=True)
class Entry:
    """A trial carried through to its model."""

    member: Member
    held_out: Floats
    errors: Floats  # the mean loss of each target
    merit: float  # what settings are compared by; lower is better
    table: Table
    trusted: Mask | None = None  # the rows whose held-out predictions are honest, if not all


@dataclass(frozen=True)
class Trial:
    basis: Basis
    features: FeatureMap
    solver: Solver
    alpha: Floats
    errors: Floats
    merit: float
    table: Table  # a row for each α tried
    finish: Callable[[Entry], Entry] = lambda entry: entry  # the route's own last step

    def finished(self) -> Entry:
        solution = self.solver.solve(self.alpha)
        alpha = self.alpha * getattr(self.solver, "alpha_units", 1.0)
        member = Member(self.basis, self.features, solution, alpha)
        table, has_formula = self.table, isinstance(self.features, LinearMap | PolynomialMap)
        if (
            has_formula
            and hasattr(self.solver, "coefficients")
            and len(table["alpha"]) * solution.coef.size <= LONGEST_PATH
        ):
            table = table | {"coef": self.solver.coefficients(table["alpha"])}
        return self.finish(Entry(member, self.solver.predictions(self.alpha), self.errors, self.merit, table))


@dataclass
class Contest:
    """Runs trials, and keeps the results of all of them."""

    setup: Setup
    tables: list[tuple[Basis, Table]] = field(default_factory=list)

    def run(self, basis: Basis, features: FeatureMap, solver: Solver, alphas: Floats | None = None) -> Trial:
        """`alphas` stand in for a search, where the user left α open."""
        spec, rounds = self.setup.spec, _Rounds(self.setup, solver)
        fixed = self._fixed_per_target()
        listed = spec.listed_alphas() if fixed is None else np.unique(fixed)
        if listed is not None or alphas is not None:
            rounds(np.asarray(alphas if listed is None else listed))
        else:
            bounds = solver.range()
            search_alpha(
                rounds, bounds if spec.scorer is None else replace(bounds, tolerance=SCORER_TOLERANCE)
            )
        table = rounds.table(in_order=listed is None)
        tried, errors, values = table["alpha"], table["errors"], table.pop("value")
        best = best_rows(tried, values) if fixed is None else np.searchsorted(tried, fixed)
        chosen_errors = errors[best, np.arange(errors.shape[1])]
        chosen_values = values[best, np.arange(values.shape[1])]
        merit = float(self.setup.merit(chosen_errors) if spec.scorer is None else chosen_values.mean())
        if not math.isfinite(merit):
            raise RidgekitError(
                f"the held-out error of {basis} is not finite; rescale huge values, or raise α"
            )
        if errors.size > MOST_ERRORS_KEPT:
            del table["errors"]
        self.tables.append((basis, table))
        return Trial(basis, features, solver, tried[best], chosen_errors, merit, table)

    def _fixed_per_target(self) -> Floats | None:
        alpha = self.setup.spec.alpha
        if not isinstance(alpha, Mapping):
            return None
        return by_name_or_position("alpha", alpha, self.setup.dataset.target.labels, default=None)


def honest(setup: Setup, entry: Entry, blind: list[Mask]) -> Entry:
    """The entry as judged by the rows that its search did not see."""
    trusted = np.any(blind, axis=0)
    return judged(setup, replace(entry, trusted=None if trusted.all() else trusted))


def judged(setup: Setup, entry: Entry) -> Entry:
    """With the errors and the merit of its trusted held-out predictions."""
    held_out = judging.only(entry.held_out, entry.trusted)
    errors = judging.mean_losses(setup, held_out)
    merit = (
        setup.merit(errors)
        if setup.spec.scorer is None
        else -judging.scores(setup, held_out, setup.alpha_per_target).mean()
    )
    return replace(entry, errors=errors, merit=float(merit))


def restated(before: Entry, after: Entry) -> Table:
    """The table of `before`, with every α's error and score moved as those of the chosen α have."""
    table = dict(before.table)
    if "errors" in table:
        table["errors"] = table["errors"] * (after.errors / np.where(before.errors > 0, before.errors, 1.0))
        table["error"] = _mean(table["errors"])
    else:
        table["error"] = table["error"] * (after.errors.mean() / (before.errors.mean() or 1.0))
    if "score" in table:
        table["score"] = table["score"] + (before.merit - after.merit)
    return table


class Best:
    """The best of some trials. Only a finished entry is held, never a solver, whose matrices are large."""

    def __init__(self, margin: float = 1e-9) -> None:
        self.entry: Entry | None = None
        self._margin = margin

    def offer(self, trial: Trial) -> bool:
        """Simpler settings come first, so a later one has to win by the margin."""
        if self.entry is not None and trial.merit >= self.entry.merit - self._margin * abs(self.entry.merit):
            return False
        self.entry = trial.finished()
        return True

    @property
    def entries(self) -> list[Entry]:
        return [] if self.entry is None else [self.entry]


def _mean(values: Floats) -> Floats:
    """Over the targets, of which there is mostly one."""
    return values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)


class _Rounds:
    """The objective of the α search, which remembers what it was asked."""

    def __init__(self, setup: Setup, solver: Solver) -> None:
        self._setup, self._solver = setup, solver
        self._tables: list[Table] = []

    def __call__(self, alphas: Floats) -> Floats:
        setup, spec, solver = self._setup, self._setup.spec, self._solver
        errors = None if is_word(spec.cv, "gcv") else solver.held_out(alphas)
        path = solver.path(alphas)
        errors = path.gcv() if errors is None else errors
        per_target = setup.alpha_per_target
        table = {"alpha": alphas, "error": _mean(errors), "train_error": _mean(path.train_error)}
        table |= {"df": path.df, "norm": path.norm.sum(axis=1), "errors": errors}
        if spec.scorer is not None:
            values = np.full(errors.shape if per_target else (len(alphas), 1), np.inf)
            for number in np.flatnonzero(np.isfinite(errors).all(axis=1)):
                values[number] = -judging.scores(setup, solver.predictions(alphas[[number]]), per_target)
            table["score"] = -values.mean(axis=1)
        elif is_word(spec.cv, "evidence"):
            values = path.evidence_loss()
            values = values if per_target else np.exp(np.log(values.clip(1e-300)).mean(axis=1, keepdims=True))
        else:
            values = errors - setup.irreducible if per_target else setup.merit(errors)[:, None]
        table["value"] = values
        self._tables.append(table)
        return np.asarray(table["value"])

    def table(self, in_order: bool) -> Table:
        first, *later = self._tables
        if not later and not in_order:
            return first
        order = np.argsort(np.concatenate([table["alpha"] for table in self._tables]))
        shared = [name for name in first if all(name in table for table in later)]
        return {name: np.concatenate([table[name] for table in self._tables])[order] for name in shared}
