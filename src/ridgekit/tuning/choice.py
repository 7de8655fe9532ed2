"""From each basis's best entry to one predictor."""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.bases.specs import Linear
from ridgekit.data.source import MemorySource
from ridgekit.data.targets import class_numbers
from ridgekit.linalg.backend import Floats, Mask, like, to_numpy
from ridgekit.losses.classification import log_probabilities
from ridgekit.losses.regression import Poisson
from ridgekit.model.predictor import Predictor
from ridgekit.tuning import judging
from ridgekit.tuning.blend import combine
from ridgekit.tuning.candidates.linear import linear_entries
from ridgekit.tuning.fence import fitted_fence
from ridgekit.tuning.gains import gains_clearly
from ridgekit.tuning.ranges import training_ranges
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.trial import Contest, Entry

CLEARLY = 2.0  # standard errors


@dataclass(frozen=True)
class Choice:
    predictor: Predictor
    entries: list[Entry]
    shares: Floats  # (entries, targets)
    held_out: Floats
    trusted: Mask | None  # the rows whose held-out predictions are honest, if not all
    levels_added: bool = False  # whether the first entry was fitted to the residuals of the others

    @classmethod
    def of(
        cls, setup: Setup, entries: list[Entry], shares: Floats, held_out: Floats, trusted: Mask | None
    ) -> "Choice":
        used = [number for number, share in enumerate(shares.tolist()) if any(share)]
        members = tuple(entries[number].member for number in used)
        logarithmic = isinstance(setup.loss, Poisson)
        predictor = Predictor(members, shares[used] if len(used) > 1 else None, logarithmic=logarithmic)
        return cls(predictor, entries, shares, held_out, trusted)

    @classmethod
    def of_one(cls, setup: Setup, entry: Entry) -> "Choice":
        return cls.of(setup, [entry], np.ones((1, 1)), entry.held_out, entry.trusted)


def chosen(setup: Setup, entries: list[Entry]) -> Choice:
    """Entries come simplest first. The default's first is the linear one."""
    if len(entries) == 1:
        return Choice.of_one(setup, entries[0])
    masks = [entry.trusted for entry in entries if entry.trusted is not None]
    trusted = np.all(masks, axis=0) if masks else None
    choice = Choice.of(setup, entries, *combine(setup, entries, trusted), trusted)
    if setup.dataset.target.classes is not None and setup.has_closed_form and setup.spec.scorer is None:
        choice = _by_log_loss(setup, choice)
    if not setup.spec.automatic:
        return choice
    if setup.has_many_levels and setup.spec.blend and setup.has_closed_form and setup.dataset.in_memory:
        options = [choice, _curves_then_levels(setup, entries, trusted)]
        choice = min(
            options,
            key=lambda one: float(
                setup.merit(judging.mean_losses(setup, judging.only(one.held_out, trusted)))
            ),
        )
    return _fenced(setup, choice, entries[0])


def _fenced(setup: Setup, choice: Choice, linear: Entry) -> Choice:
    if (ranges := training_ranges(setup.dataset)) is None:
        return choice
    slopes = linear.member.solution.coef[: setup.columns]
    fence = fitted_fence(setup, choice.predictor, slopes, choice.held_out, ranges)
    if not choice.shares[1:].any() and np.array_equal(fence.straight, np.tile(slopes, (2, 1))):
        return choice
    return replace(choice, predictor=replace(choice.predictor, fence=fence))


def _by_log_loss(setup: Setup, choice: Choice) -> Choice:
    """Squared error favours scores near ±1, but a candidate that is further from them may separate better."""
    tested = judging.Tested.of(judging.only(choice.held_out, choice.trusted), setup.block)

    def losses(held_out: Floats) -> Floats:
        logs = log_probabilities(judging.class_logits(setup, tested, held_out)[1])
        return np.asarray(-logs[np.arange(len(logs)), class_numbers(tested.y)] * tested.weight)

    gains = losses(choice.held_out) - np.array([losses(entry.held_out) for entry in choice.entries])
    best = int(gains.mean(axis=1).argmax())
    if not gains_clearly(gains[best], CLEARLY):
        return choice
    shares = np.eye(len(gains))[:, [best] * choice.shares.shape[1]]
    return Choice.of(setup, choice.entries, shares, choice.entries[best].held_out, choice.trusted)


def _curves_then_levels(setup: Setup, entries: list[Entry], trusted: Mask | None) -> Choice:
    """The curved bases do not see categories with many levels; a linear fit to their residuals does."""
    curves, block = Choice.of(setup, entries[1:], *combine(setup, entries[1:], trusted), trusted), setup.block
    fitted = judging.per_row(curves.held_out).copy()
    if len(untested := np.flatnonzero(np.isnan(fitted[:, 0]))):
        fitted[untested] = to_numpy(curves.predictor.scores(block[untested].X))
    source = MemorySource(replace(block, y=block.y - like(fitted, block.y)))
    rest = replace(
        setup, spec=replace(setup.spec, scorer=None), dataset=replace(setup.dataset, source=source)
    )
    (levels,) = linear_entries(Contest(rest), Linear())
    shares = np.vstack([np.ones(curves.shares.shape[1]), curves.shares])
    entries = [replace(entries[0], member=levels.member), *entries[1:]]
    choice = Choice.of(setup, entries, shares, curves.held_out + levels.held_out, trusted)
    return replace(choice, levels_added=True)
