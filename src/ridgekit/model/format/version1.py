"""Rewrites the JSON of format 1 as that of format 2. The model then predicts and gives intervals as it did.

Format 1 was a tree of records, each written as {"ItsKind": fields}.
"""

import re
from statistics import NormalDist
from typing import Any

import numpy as np

from ridgekit.linalg.backend import Floats
from ridgekit.model.format import schema
from ridgekit.model.format.codecs import NUMBER, ArrayStore, Json
from ridgekit.model.held_out_summary import HeldOutSummary
from ridgekit.model.quantiles import LEVELS

OPERATIONS = {
    "LinearMap": "identity",
    "Affine": "scale",
    "PolynomialMap": "monomials",
    "SplineMap": "splines",
    "Curve": "curve",
    "KernelMap": "kernel",
    "KernelStack": "concatenate",
    "Embedding": "warp",
}
BASES = ("Linear", "Polynomial", "Spline", "RBF", "Kernel", "Blend")
RENAMED = {
    "Encoding": {"inputs": "columns"},
    "Covariance": {"gains": "values", "prior": "diagonal"},
    "Noise": {"coef": "coefficients"},
    "Candidate": {"share": "weight"},
}
ADDED: dict[str, Json] = {
    "Encoding": {"texts": []},
    "Category": {"pooled": False},
    "Target": {"offset": None},
    "KernelMap": {"overlap": None, "made_up": False, "rounded": False},
}
# Format 1 kept every residual. These levels reproduce its intervals at any level of three decimals.
FINE_LEVELS = np.union1d(np.arange(1000) / 1000, [*LEVELS[LEVELS > 0.9991], 0.9995])
FEWEST_ROWS_PER_VALUE = 5
# Notices that went on to quote a cell.
QUOTING = re.compile(
    "to keep the digits of|with text such as|taken for notes|counts as text because of|are one category"
)


def converted(tree: Json, arrays: ArrayStore) -> Json:
    """The arrays that format 2 needs beyond those of the file are added to `arrays`."""
    old = _untagged({"Model": tree["Model"]})
    predictor = old["predictor"]
    members, fence = predictor["members"], predictor["fence"]
    terms, posteriors, training = map(list, zip(*map(_split_member, members)))
    return {
        "inputs": {"encoding": old["encoding"], "formats": _formats(old), "ranges": None},
        "outputs": old["target"],
        "prediction": {
            "fits": [
                {
                    "terms": terms,
                    "weights": predictor["shares"],
                    "clamp": fence and _clamp(fence, arrays),
                    "repeats": None,
                    "floor": None,
                }
            ],
            "order": None,
            "link": "log" if predictor["logarithmic"] else "identity",
            "calibration": old["calibration"]
            and old["calibration"] | {"bends": None, "threshold": 0.5, "positive": 1},
        },
        "uncertainty": {
            "posteriors": posteriors,
            "intervals": [old["intervals"] and _intervals(old["intervals"], fence, arrays)],
            "backtests": [None],
        },
        "diagnostics": {
            "tuning": _tuning(old["record"]),
            "report": _report(old, arrays),
            "training": training,
            "parts": [],
            "population": None,
        },
    }


def _untagged(node: Json) -> Json:
    """Plain lists and objects. Records that format 2 kept get its names."""
    if isinstance(node, list):
        return [_untagged(item) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    match kind:
        case "float" | "array":
            return node
        case "deferred" | "tuple" | "objects":
            return _untagged(content)
        case "dict":
            return dict(_untagged(content))
    fields = {RENAMED.get(kind, {}).get(name, name): _untagged(part) for name, part in content.items()}
    fields |= ADDED.get(kind, {})
    if kind not in BASES:
        return {"op": OPERATIONS[kind]} | fields if kind in OPERATIONS else fields
    if isinstance(content.get("width"), dict) and "dict" in content["width"]:
        fields["width"] = {"by_column": content["width"]["dict"]}
    return {"basis": kind.lower()} | ({"knots": "auto"} if kind == "Spline" else fields)


def _split_member(member: Json) -> tuple[Json, Json, Json]:
    """Its entries for prediction, uncertainty and diagnostics."""
    solution = member["solution"]
    return (
        {
            "features": member["features"],
            "coefficients": solution["coef"],
            "intercept": solution["intercept"],
            "log_scale": None,
            "calibration": None,
        },
        {
            "alpha": member["alpha"],
            "log_likelihood": None,
            "noise_variance": solution["noise"],
            "covariance": solution["covariance"],
            "inference": None,
            "centre_weights": member["row_weights"],
        },
        {
            "basis": member["basis"],
            "groups": member["bands"],
            "effects": [],
            "history": solution["history"],
            "converged": solution["converged"],
        },
    )


def _formats(old: Json) -> Json:
    """Format 1 listed the cells of every text column, even of those that the model does not read."""
    formats, encoding = old["formats"], old["encoding"]
    if not formats:
        return {}
    others = (column["name"] for column in encoding["dates"] + encoding["categories"])
    read = {*(encoding["numbers"] or ()), *others, *(old["target"]["names"] or ())}
    columns = {
        name: {key: value for key, value in column.items() if key != "levels"}
        for name, column in formats["columns"].items()
        if name in read
    }
    return formats | {"columns": columns}


def _clamp(fence: Json, arrays: ArrayStore) -> Json:
    """One slope served both sides of a column, and had no limit."""
    slopes = np.tile(arrays.named_by(fence["slope"]), (2, 1))
    return {"low": fence["low"], "high": fence["high"]} | _stored(
        arrays, slopes=slopes, limited_slopes=0 * slopes
    )


def _intervals(old: Json, fence: Json, arrays: ArrayStore) -> Json:
    scores, shares = arrays.named_by(old["scores"]), arrays.named_by(old["shares"])
    uppers, zeros = (1 + FINE_LEVELS) / 2, np.zeros(scores.shape[1])
    sides = _reach(-scores[::-1], 1 - shares[::-1], uppers), _reach(scores, shares, uppers)
    quantiles = _stored(arrays, levels=FINE_LEVELS, reach=np.stack(sides, 1)[:, :, None], centres=zeros[None])
    return {
        "residuals": {"noise": old["noise"], "quantiles": quantiles},
        "weighting": {"typical": 1.0, "fixed": arrays.reference(zeros), "residuals": None},
        "least_inflation": old["least_sparseness"],
        "limits": arrays.reference(zeros + np.array([[NUMBER.read(old["floor"], arrays)], [np.inf]])),
        "far_limits": None,
        "extrapolation": fence and _extrapolation(fence, zeros, arrays),
        "background": None,
    }


def _reach(scores: Floats, shares: Floats, levels: Floats) -> Floats:
    """Each column's quantiles, not below 0. Past the last score the tail is normal."""
    shares, normal = np.broadcast_to(shares, scores.shape), np.vectorize(NormalDist().inv_cdf)
    inside = np.column_stack([np.interp(levels, share, score) for share, score in zip(shares.T, scores.T)])
    last = shares[-1].min()
    tail = np.abs(scores[[0, -1]]).max(axis=0) * normal(levels)[:, None] / max(normal(last), 0.4)
    return np.where(levels[:, None] <= last, inside.clip(min=0), tail)


def _extrapolation(fence: Json, zeros: Floats, arrays: ArrayStore) -> Json:
    """Every column, and both of its sides, had the same rate."""
    count = len(arrays.named_by(fence["low"]))
    return {
        "ranges": {"columns": arrays.reference(np.arange(count)), "low": fence["low"], "high": fence["high"]},
        "bends_for": 0.0,
        "line": None,
    } | _stored(arrays, rates=np.tile(2 * arrays.named_by(fence["doubt"]), (2 * count, 1)), ordinary=zeros)


def _tuning(record: Json) -> Json:
    basis, (first, *others) = record["basis"], record["candidates"]
    notices = [
        f"{one[: quote.end()]} …" if (quote := QUOTING.search(one)) else one for one in record["notices"]
    ]
    tuning = record | {"notices": notices, "levels_added": False, "last_value_errors": None}
    if basis["basis"] != "blend" or sum(basis["weights"]) < 1.5:
        return tuning
    # A fit of many levels to the residuals was listed as one more member, with the weight 1.
    return tuning | {
        "basis": basis | {"members": basis["members"][1:], "weights": basis["weights"][1:]},
        "candidates": [first | {"weight": 0.0}, *others],
        "levels_added": True,
    }


def _report(old: Json, arrays: ArrayStore) -> Json:
    insight, encoding = old["insight"], old["encoding"]
    sample = {name: insight["sample"][name] for name in ("actual", "predicted", "weight")}
    sample["only_feature"] = insight["only_feature"]
    checks = HeldOutSummary.of(schema.OUTPUTS.read(old["target"], arrays), schema.SAMPLE.read(sample, arrays))
    measured = len(arrays.named_by(encoding["fill"])) + len(encoding["dates"])

    def summarised(column: Json) -> Json:
        """The grid of a small table was its rows' own values."""
        grid = arrays.named_by(column["grid"])
        if column["place"] >= measured or FEWEST_ROWS_PER_VALUE * len(grid) <= checks.rows:
            return column
        return column | _stored(arrays, grid=np.linspace(grid[0], grid[-1], len(grid)))

    return {
        "relevance": insight["relevance"],
        "leading_columns": [summarised(column) for column in insight["features"]],
        "typical_row": insight["typical"],
        "held_out": schema.HELD_OUT.write(checks, arrays),
        "worst_rows": insight["worst"]["rows"],
        "sample": sample,
    }


def _stored(arrays: ArrayStore, **fields: Any) -> Json:
    return {name: arrays.reference(array) for name, array in fields.items()}
