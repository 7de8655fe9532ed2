"""Categories with many levels in a large table, where a kernel has too few centres to hold every level."""

from dataclasses import replace

from ridgekit.bases.specs import Trees
from ridgekit.diagnostics.held_out_scores import only
from ridgekit.tuning.candidates.linear import on_residuals
from ridgekit.tuning.selection import Selection, blended
from ridgekit.tuning.training import Training


def with_levels_added(training: Training, selection: Selection) -> Selection:
    """A linear fit to the residuals of the curved bases, if that is better than the blend."""
    straight, *others = selection.fits
    curved = [fit for fit in others if not isinstance(fit.member.basis, Trees)]
    exact = any(fit.member.row_weights is not None for fit in curved)
    possible = training.has_closed_form and training.dataset.in_memory and not selection.has_logits
    if exact or not (curved and possible and training.has_many_levels and training.settings.blend):
        return selection
    curves = blended(training, curved)
    levels = on_residuals(training, curves.predictor, curves.held_out)

    def merit(option: Selection) -> float:
        return float(training.merit(training.scoring.mean_losses(only(option.held_out, option.trusted))))

    return min(selection, curves.plus(replace(straight, member=levels.member), levels.held_out), key=merit)
