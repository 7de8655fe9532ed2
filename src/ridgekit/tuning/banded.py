"""Banded ridge.

The marginal likelihood proposes the ratios between the groups' α. It takes the noise for independent, so the
validation corrects them where it clearly knows better, and sets their level.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ridgekit.bases.specs import Linear
from ridgekit.data.source import with_targets
from ridgekit.errors import ConvergenceError
from ridgekit.linalg.backend import Floats, Indices, like
from ridgekit.linalg.clusters import k_means
from ridgekit.linalg.moments import Summary
from ridgekit.model.predictor import Bands, Member
from ridgekit.solvers.band_evidence import band_alphas
from ridgekit.solvers.primal import Summaries, shared_summaries
from ridgekit.solvers.primal_fit import Cells
from ridgekit.solvers.solver import Problem, Solution
from ridgekit.tuning.losses import loss_of_targets
from ridgekit.tuning.routes import feature_solver, is_wide
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import by_name_or_position, is_word
from ridgekit.tuning.trial import Contest, Entry, Trial

# Each pattern of ratios between the groups costs a decomposition, so targets with like patterns share one.
MOST_PATTERNS = 24
STEP, WITHIN_REACH = 10.0, 100.0
MOST_STEPS, MOST_SWEEPS, MOST_MOVED_GROUPS, PATIENCE = 6, 3, 32, 3
# A step that gains less than the first ends a move. A move that gains less than the second is mere noise.
LEVEL_NATS, WORTHWHILE_NATS = 0.05, 1.0


def banded_entry(contest: Contest, problem: Problem) -> Entry:
    setup, encoding = contest.setup, contest.setup.dataset.encoding
    names, found = setup.spec.penalty.of_columns(encoding.inputs or encoding.used, list(encoding.left_out))
    present, bands = np.unique(
        np.array([found[name] for name in encoding.used])[encoding.owners], return_inverse=True
    )
    wide = is_wide(setup, len(bands))
    need = 8 * (setup.rows**2 * (len(present) + 4) if wide else 5 * len(bands) ** 2)
    setup.budget.require(need, f"Banded ridge on {len(bands):,} features", "use fewer rows or features")
    # A scorer of classes needs all their scores at once.
    apart = setup.alpha_per_target and (setup.spec.scorer is None or setup.dataset.target.classes is None)
    alphas = band_alphas(problem, bands, wide, apart, setup.seed)
    # A pattern is told apart by the groups that matter, not by how firmly the others are shut out.
    ratios = alphas / alphas.min(axis=0)
    _, labels = k_means(np.log(ratios / (1 + ratios / 300)).T, MOST_PATTERNS, setup.seed)
    members = sorted((np.flatnonzero(labels == label) for label in np.unique(labels)), key=len, reverse=True)
    summaries, patterns = shared_summaries(problem), []
    for targets in members:
        some = _for_targets(setup, targets) if len(members) > 1 else setup
        theirs = partial(_summaries_of, summaries, targets) if len(members) > 1 else summaries
        start = np.exp(np.log(ratios[:, targets]).mean(axis=1))
        patterns.append(_Pattern(some, some.problem(problem.features, problem.penalty), theirs, bands, start))
    if len(present) > 1 and not is_word(setup.spec.cv, "evidence"):
        _validate(patterns, np.argsort(np.log(ratios).mean(axis=1), kind="stable")[:MOST_MOVED_GROUPS])
    for targets, pattern in zip(members, patterns):
        ratios[:, targets] = pattern.ratios[:, None]
        contest.tables.append((Linear(), pattern.table))
    entries = [pattern.entry for pattern in patterns]
    entry = entries[0] if len(entries) == 1 else _side_by_side(entries, np.argsort(np.concatenate(members)))
    described = Bands(tuple(names[number] for number in present), bands, ratios * entry.member.alpha)
    return replace(entry, member=replace(entry.member, bands=described))


class _Pattern:
    """The ratios between the groups' α that some targets share, and their fit."""

    def __init__(
        self, setup: Setup, problem: Problem, summaries: Summaries, bands: Indices, ratios: Floats
    ) -> None:
        self._setup, self._problem, self._summaries, self._bands = setup, problem, summaries, bands
        self._take(ratios, self._trial(ratios))

    def moves(self, group: int, factor: float) -> bool:
        """Steps one group's α by `factor` while the error falls, and says whether the gain was worth it."""
        ratios, merit, best = self.ratios, self.entry.merit, None
        for _ in range(MOST_STEPS):
            ratios = ratios.copy()
            # Where a group is shut out, a step would change nothing, so it comes back within reach at once.
            ratios[group] = (
                ratios[group] * factor if factor > 1 else min(ratios[group], WITHIN_REACH) * factor
            )
            ratios /= ratios.min()
            try:
                trial = self._trial(ratios)
            except ConvergenceError:
                break
            if self._nats(merit, trial.merit) < LEVEL_NATS:
                break
            merit, best = trial.merit, (ratios, trial)
        if best is None or self._nats(self.entry.merit, merit) < WORTHWHILE_NATS:
            return False
        self._take(*best)
        return True

    def _nats(self, before: float, after: float) -> float:
        """The gain in log likelihood, were the errors independent."""
        return self._setup.rows * self._problem.targets / 2 * (before - after) / (abs(before) or 1.0)

    def _trial(self, ratios: Floats) -> Trial:
        problem = replace(self._problem, penalty=replace(self._problem.penalty, factors=ratios[self._bands]))
        solver = feature_solver(self._setup, problem, self._summaries)
        return Contest(self._setup).run(Linear(), problem.features, solver)

    def _take(self, ratios: Floats, trial: Trial) -> None:
        self.ratios, self.table, self.entry = ratios, trial.table, trial.finished()


def _validate(patterns: list[_Pattern], groups: Indices) -> None:
    """Tries each move on the largest patterns first, and on the others for as long as it helps some."""
    for _ in range(MOST_SWEEPS):
        moved = 0
        for factor, group in itertools.product((STEP, 1 / STEP), groups.tolist()):
            misses = 0
            for pattern in patterns:
                misses = 0 if pattern.moves(group, factor) else misses + 1
                moved += not misses
                if misses == PATIENCE:
                    break
        if moved < len(patterns) / 2:
            return


def _summaries_of(summaries: Summaries, targets: Indices, kind: type[Summary]) -> Cells:
    return {key: part.of_targets(like(targets, part.y_mean)) for key, part in summaries(kind).items()}


def _for_targets(setup: Setup, targets: Indices) -> Setup:
    dataset, spec = setup.dataset, setup.spec
    source = dataset.source.changed(partial(with_targets, targets))
    if isinstance(spec.alpha, Mapping):
        alphas = by_name_or_position("alpha", spec.alpha, dataset.target.labels, default=None)
        spec = replace(spec, alpha=dict(enumerate(alphas[targets])))
    return replace(
        setup,
        spec=spec,
        dataset=replace(
            dataset, source=source, target=replace(dataset.target, count=len(targets), names=None)
        ),
        loss=loss_of_targets(setup.loss, targets),
        irreducible=np.broadcast_to(setup.irreducible, dataset.target.count)[targets],
    )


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
    merit = float(np.average([one.merit for one in entries], weights=[len(one.errors) for one in entries]))
    return Entry(member, joined([entry.held_out for entry in entries]), errors, merit, table)
