"""From the candidates' fits to one predictor."""

from dataclasses import dataclass, replace

import numpy as np

from ridgekit.diagnostics.held_out_scores import Tested
from ridgekit.linalg.backend import Floats, Mask
from ridgekit.model.predictor import Predictor
from ridgekit.tuning.blend import blend_shares
from ridgekit.tuning.candidate import CandidateFit
from ridgekit.tuning.training import Training


@dataclass(frozen=True)
class Selection:
    predictor: Predictor
    fits: list[CandidateFit]  # of every candidate, simplest first
    shares: Floats  # (fits, targets)
    held_out: Floats
    trusted: Mask | None  # the rows whose held-out scores are honest, if not all
    levels_added: bool = False  # whether the first member was fitted to the residuals of the others
    notices: tuple[str, ...] = ()

    @property
    def has_logits(self) -> bool:
        """Whether the class scores are log odds, whatever the loss."""
        return any(fit.gives_logits for fit, share in zip(self.fits, self.shares) if share.any())

    def plus(self, residual_fit: CandidateFit, held_out: Floats) -> "Selection":
        fits, shares = [residual_fit, *self.fits], np.vstack([np.ones(self.shares.shape[1]), self.shares])
        predictor = _weighted(self.predictor, fits, shares)
        return Selection(predictor, fits, shares, self.held_out + held_out, self.trusted, levels_added=True)


def selected(training: Training, fits: list[CandidateFit]) -> Selection:
    if len(fits) == 1:
        return alone(training, fits[0])
    if not training.has_coded_classes:
        return blended(training, fits)
    return _by_log_loss(training, fits)


def alone(training: Training, fit: CandidateFit) -> Selection:
    return Selection(_predictor(training, fit), [fit], np.ones((1, 1)), fit.held_out, fit.trusted)


def blended(training: Training, fits: list[CandidateFit]) -> Selection:
    masks = [fit.trusted for fit in fits if fit.trusted is not None]
    trusted = np.all(masks, axis=0) if masks else None
    shares, held_out = blend_shares(training, fits, trusted)
    return Selection(_weighted(_predictor(training, fits[0]), fits, shares), fits, shares, held_out, trusted)


def in_logits(training: Training, selection: Selection) -> Selection:
    """A classifier that has no logits yet is the simplest candidate alone. Its fence is left behind."""
    if selection.has_logits:
        return selection
    fit = _as_logits(training, selection.fits[0])
    return replace(
        alone(training, fit),
        fits=[fit, *selection.fits[1:]],
        shares=selection.shares,
        trusted=selection.trusted,
    )


def _predictor(training: Training, fit: CandidateFit) -> Predictor:
    return Predictor((fit.member,), link=training.loss.link)


def _weighted(predictor: Predictor, fits: list[CandidateFit], shares: Floats) -> Predictor:
    used = np.flatnonzero(shares.any(axis=1))
    members = tuple(fits[number].member for number in used)
    return replace(predictor, members=members, shares=shares[used] if len(used) > 1 else None)


def _by_log_loss(training: Training, fits: list[CandidateFit]) -> Selection:
    """Squared error favours scores near ±1, but a candidate that is further from them may separate better."""
    logits = [fit if fit.gives_logits else _as_logits(training, fit) for fit in fits]
    blend = blended(training.logistic, logits)
    if blend.shares[1:].any() or not blend.fits[0].member.calibration:
        return blend
    # Alone, the simplest candidate is the model that naming its basis gives, with the same coefficients.
    return replace(
        alone(training, fits[0]), fits=[fits[0], *logits[1:]], shares=blend.shares, trusted=blend.trusted
    )


def _as_logits(training: Training, fit: CandidateFit) -> CandidateFit:
    tested = Tested.of(fit.held_out, training.block)
    calibration, logits = training.scoring.class_logits(tested, fit.held_out, fit.trusted)
    member = replace(fit.member, calibration=calibration)
    return replace(fit, member=member, held_out=tested.placed(logits, fit.held_out), gives_logits=True)
