"""A model as JSON plus a list of arrays, and back. Only the classes listed here can be named in a file.

Their names and fields are the file format: changing one needs a new version and a migration.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ridgekit.bases import specs
from ridgekit.bases.embedding import Embedding
from ridgekit.bases.kernel import KernelMap, KernelStack
from ridgekit.bases.maps import Affine, FeatureMap, LinearMap
from ridgekit.bases.polynomial import PolynomialMap
from ridgekit.bases.ramps import Ramps
from ridgekit.bases.spline import Curve, SplineMap
from ridgekit.data.encoding import Category, Date, Encoding
from ridgekit.data.ranges import Ranges
from ridgekit.data.targets import Target
from ridgekit.errors import RidgekitError
from ridgekit.linalg.backend import Array
from ridgekit.model.calibration import Calibration
from ridgekit.model.checks import Checks, Points
from ridgekit.model.deferred import Deferred, known
from ridgekit.model.doubts import Background, Drift, Extrapolation
from ridgekit.model.fence import Fence
from ridgekit.model.intervals import Intervals, Noise, Precision, Residuals
from ridgekit.model.model import Model
from ridgekit.model.predictor import Bands, Member, Predictor
from ridgekit.model.quantiles import Quantiles
from ridgekit.model.record import Candidate, Feature, Insight, Later, Record
from ridgekit.solvers.solver import Covariance, Solution

CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Model, Encoding, Date, Category, Target, Calibration, Ranges),
        *(Intervals, Noise, Residuals, Quantiles, Precision, Extrapolation, Background, Drift),
        *(Predictor, Member, Bands, Fence, Solution, Covariance),
        *(LinearMap, Affine, PolynomialMap, SplineMap, Curve, KernelMap, KernelStack, Embedding, Ramps),
        *(
            Record,
            Candidate,
            Insight,
            Feature,
            Checks,
            Points,
            Later,
            specs.Blend,
            specs.ByTarget,
            *specs.BY_NAME.values(),
        ),
    )
}


def flattened(value: Any, arrays: list[Array]) -> Any:
    """JSON for `value`. Its arrays are appended to `arrays`, and named by their place there."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        # Kernels share their centres, which are then stored once.
        if (place := next((k for k, array in enumerate(arrays) if array is value), None)) is None:
            arrays.append(value)
        return {"array": len(arrays) - 1 if place is None else place}
    if isinstance(value, Deferred):
        return {"deferred": flattened(value.value, arrays)}
    if isinstance(value, dict):
        return {"dict": [[flattened(part, arrays) for part in item] for item in value.items()]}
    if isinstance(value, list):
        return [flattened(item, arrays) for item in value]
    if isinstance(value, tuple | np.ndarray):
        return {"tuple" if isinstance(value, tuple) else "objects": flattened(list(value), arrays)}
    if CLASSES.get(type(value).__name__) is not type(value):
        raise RidgekitError(f"a model file cannot hold {value!r}; use text or numbers as class labels")
    names = [field.name for field in fields(value) if field.metadata.get("saved", True)]
    parts = {name: flattened(getattr(value, name), arrays) for name in names}
    return {type(value).__name__: parts}


def rebuilt(node: Any, arrays: list[Array], older: Mapping[str, Callable[..., Any]]) -> Any:
    """`older` builds the records whose fields have changed since the file's version."""
    if isinstance(node, list):
        return [rebuilt(item, arrays, older) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    match kind:
        case "float":
            return float(content)
        case "array":
            return arrays[content]
        case "deferred":
            return known(rebuilt(content, arrays, older))
        case "dict":
            return dict(rebuilt(content, arrays, older))
        case "tuple":
            return tuple(rebuilt(content, arrays, older))
        case "objects":
            return np.array(rebuilt(content, arrays, older), dtype=object)
    parts = {name: rebuilt(part, arrays, older) for name, part in content.items()}
    if kind in older:
        return older[kind](**parts)
    hints = _hints(CLASSES[kind])
    if not all(_conforms(part, hints[name]) for name, part in parts.items()):
        raise TypeError(f"a field of {kind} has the wrong type")
    return CLASSES[kind](**parts)


_hints = cache(get_type_hints)


def _conforms(value: Any, hint: Any) -> bool:
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_conforms(value, option) for option in arguments)
    if kind is tuple and arguments[-1] is Ellipsis:
        return isinstance(value, tuple) and all(_conforms(item, arguments[0]) for item in value)
    if kind is FeatureMap:
        return callable(value)
    # NumPy's array hint is a class or an alias, by its release.
    kind = np.ndarray if kind is NDArray else int | float if kind is float else kind
    return kind is Any or isinstance(value, kind)
