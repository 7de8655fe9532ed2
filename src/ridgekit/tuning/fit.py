"""From settings and inputs to a model."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from ridgekit.data.dataset import Dataset
from ridgekit.data.loading import Loading, load_dataset
from ridgekit.data.rows import Inputs
from ridgekit.data.stream import SurpriseError
from ridgekit.data.targets import Task
from ridgekit.data.validation import LeaveOut
from ridgekit.linalg.backend import Floats, free_device_bytes, is_tensor, on_gpu
from ridgekit.linalg.memory import SHARE_OF_FREE, Budget
from ridgekit.linalg.threads import using_threads
from ridgekit.losses.regression import Squared
from ridgekit.model.model import Model
from ridgekit.tuning.comparing import Comparison, compared
from ridgekit.tuning.judging import Tested
from ridgekit.tuning.losses import chosen_loss, lacks_scale, noise_deviation, with_scale
from ridgekit.tuning.result import assembled
from ridgekit.tuning.setup import Setup
from ridgekit.tuning.spec import Spec

MOST_SCALE_ROUNDS, SCALE_SETTLED = 5, 0.75
# A residual this many deviations out belongs to an outlier that no setting will predict.
HOPELESS = 10.0


def fit(spec: Spec, inputs: Inputs, task: Task | None) -> Model:
    """With no task given, the target decides."""
    loading = Loading(task, Budget.parse(spec.memory), spec.class_weight, spec.device, spec.seed())
    with using_threads(spec.threads()):
        try:
            return _fitted(spec, load_dataset(inputs, loading), loading.seed)
        except SurpriseError:
            surveyed = load_dataset(inputs, replace(loading, may_assume_complete=False))
            return _fitted(spec, surveyed, loading.seed)


def _fitted(spec: Spec, dataset: Dataset, seed: int) -> Model:
    setup = Setup(spec, dataset, LeaveOut(), chosen_loss(spec.loss, dataset), _budget(spec, dataset), seed)
    # torch runs threads of its own.
    with (
        using_threads(1) if spec.device or (dataset.in_memory and is_tensor(setup.block.X)) else nullcontext()
    ):
        return assembled(_with_scale_from_data(setup) if lacks_scale(setup.loss) else compared(setup))


def _budget(spec: Spec, dataset: Dataset) -> Budget:
    if spec.memory is None and dataset.in_memory and on_gpu(X := dataset.source.resident.block.X):
        return Budget(int(SHARE_OF_FREE * free_device_bytes(X)))
    return Budget.parse(spec.memory)


def _with_scale_from_data(setup: Setup) -> Comparison:
    """The noise's scale comes from held-out residuals.

    First from those of least squares, which outliers inflate, and then from the loss's own while it keeps
    falling.
    """
    pilot = replace(setup.spec, alpha="auto", scorer=None, penalty=None, solver="auto", cv="auto")
    found, previous = compared(replace(setup, spec=pilot, loss=Squared())), np.array(np.inf)
    for _ in range(MOST_SCALE_ROUNDS):
        tested = Tested.of(found.choice.held_out, setup.block)
        residuals = tested.y - tested.pick(found.choice.held_out)
        deviation = noise_deviation(residuals, tested.y)
        if (deviation > SCALE_SETTLED * previous).all():
            break
        scaled = replace(setup, loss=with_scale(setup.loss, deviation, setup.rows, setup.columns))
        irreducible = _outliers_loss(scaled, tested, residuals - np.median(residuals, axis=0), deviation)
        found, previous = compared(replace(scaled, irreducible=irreducible)), deviation
    return found


def _outliers_loss(setup: Setup, tested: Tested, residuals: Floats, deviation: Floats) -> float:
    within = residuals.clip(-HOPELESS * deviation, HOPELESS * deviation)
    excess = setup.loss.value(residuals, 0 * residuals) - setup.loss.value(within, 0 * within)
    return float(tested.mean(excess).mean())
