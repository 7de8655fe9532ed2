"""A predictor whose kernels work in float32: twice as fast, for results that are only estimates anyway."""

from dataclasses import fields, replace
from functools import cached_property

from ridgekit.bases.feature_maps import FeatureMap
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.kernel_functions import KernelMatrix
from ridgekit.linalg.backend import Array, Floats, double, single
from ridgekit.model.predictor import Predictor


class _SingleKernelMap(KernelMap):
    @cached_property
    def matrix(self) -> KernelMatrix:
        return KernelMatrix(self.radial, self.centres, single)

    def times(self, X: Array, coef: Floats) -> Array:
        return double(super().times(X, coef))


def in_single_precision(predictor: Predictor) -> Predictor:
    members = tuple(replace(member, features=_single(member.features)) for member in predictor.members)
    return replace(predictor, members=members, parts=tuple(map(in_single_precision, predictor.parts)))


def _single(features: FeatureMap) -> FeatureMap:
    if isinstance(features, KernelStack):
        return KernelStack(tuple(map(_single_kernel, features.kernels)))
    return _single_kernel(features) if isinstance(features, KernelMap) else features


def _single_kernel(kernel: KernelMap) -> KernelMap:
    return _SingleKernelMap(*(getattr(kernel, field.name) for field in fields(kernel)))
