"""Banded ridge.

The marginal likelihood sets the groups' α relative to each other, and the validation their level.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import Linear
from ridgekit.data.source import with_targets
from ridgekit.linalg.backend import Floats, Indices
from ridgekit.linalg.clusters import k_means
from ridgekit.model.predictor import Bands, Member
from ridgekit.solvers.band_evidence import band_alphas
from ridgekit.solvers.solver import Problem, Solution
from ridgekit.tuning.routes import feature_solver, is_wide
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.trial import Contest, Entry

# Each pattern of ratios between the groups costs a decomposition, so targets with like patterns share one.
MOST_PATTERNS = 24


def banded_entry(contest: Contest, problem: Problem) -> Entry:
    setup, encoding = contest.setup, contest.setup.dataset.encoding
    names, found = setup.spec.penalty.of_columns(encoding.inputs or encoding.used, list(encoding.left_out))
    present, bands = np.unique(
        np.array([found[name] for name in encoding.used])[encoding.owners], return_inverse=True
    )
    wide = is_wide(setup, len(bands))
    need = 8 * (setup.rows**2 * (len(present) + 4) if wide else 5 * len(bands) ** 2)
    setup.budget.require(need, f"Banded ridge on {len(bands):,} features", "use fewer rows or features")
    alphas = band_alphas(problem, bands, wide, setup.alpha_per_target, setup.seed)
    # A pattern is told apart by the groups that matter, not by how firmly the others are shut out.
    ratios = alphas / alphas.min(axis=0)
    _, patterns = k_means(np.log(ratios / (1 + ratios / 300)).T, MOST_PATTERNS, setup.seed)
    entries, members = [], [np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)]
    for targets in members:
        ratios[:, targets] = np.exp(np.log(ratios[:, targets]).mean(axis=1, keepdims=True))
        some = _for_targets(setup, targets) if len(members) > 1 else setup
        theirs = some.problem(problem.features, replace(problem.penalty, factors=ratios[bands, targets[0]]))
        trial = Contest(some, contest.tables).run(Linear(), theirs.features, feature_solver(some, theirs))
        entries.append(trial.finished())
    entry = entries[0] if len(entries) == 1 else _side_by_side(entries, np.argsort(np.concatenate(members)))
    described = Bands(tuple(names[number] for number in present), bands, ratios * entry.member.alpha)
    return replace(entry, member=replace(entry.member, bands=described))


def _for_targets(setup: Setup, targets: Indices) -> Setup:
    dataset = setup.dataset
    source = dataset.source.changed(partial(with_targets, targets))
    target = replace(dataset.target, count=len(targets))
    return replace(setup, dataset=replace(dataset, source=source, target=target))


def _side_by_side(entries: list[Entry], order: Indices) -> Entry:
    def joined(parts: list[Floats]) -> Floats:
        return np.concatenate(parts, axis=-1)[..., order]

    members, largest = [entry.member for entry in entries], max(entries, key=lambda entry: len(entry.errors))
    solution = Solution(
        joined([one.solution.coef for one in members]), joined([one.solution.intercept for one in members])
    )
    member = Member(Linear(), largest.member.features, solution, joined([one.alpha for one in members]))
    errors = joined([entry.errors for entry in entries])
    table = {k: v for k, v in largest.table.items() if k != "coef"}
    return Entry(member, joined([entry.held_out for entry in entries]), errors, float(errors.mean()), table)
