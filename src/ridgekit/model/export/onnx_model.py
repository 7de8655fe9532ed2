"""A model as an ONNX file, with the kernels and trees that only ONNX can hold."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, ValueInfoProto, checker, helper

from ridgekit.bases.embedding import Embedding
from ridgekit.bases.feature_maps import Affine, leading_columns
from ridgekit.bases.forest import TINY, Forest
from ridgekit.bases.kernel_features import KernelMap, KernelStack
from ridgekit.bases.kernel_shapes import SHAPES, Matern, Shape, right_factor
from ridgekit.data.frames import label_text
from ridgekit.errors import RidgekitError, TooLargeError
from ridgekit.linalg.backend import Array, Floats
from ridgekit.model.export.encoded import Encoded
from ridgekit.model.export.graph import Columns
from ridgekit.model.export.onnx_graph import ML, OPSETS, OnnxGraph
from ridgekit.model.export.prediction import FORMULAS, Products, outputs_of, scaled
from ridgekit.model.model import Model
from ridgekit.model.repeats import Repeats
from ridgekit.version import VERSION

OUTPUTS = ("prediction", "probabilities")
IR_VERSION = 10
# A date's waves may be rounded the other way here.
LAST_DIGITS = 2e-12


def serialised(model: Model) -> bytes:
    target = model.target
    names = {*model.encoding.used, *([target.offset.column or target.offset.role] if target.offset else [])}
    if clashing := names & {"", *OUTPUTS}:
        raise RidgekitError(
            f"an ONNX input cannot be named {min(clashing)!r}; rename the column and fit again"
        )
    if others := [one for one in model.predictor.members if type(one.features) not in PRODUCTS]:
        raise RidgekitError(
            f"a kernel of your own ({others[0].basis}) cannot be exported; use a built-in shape"
        )
    found = outputs_of(graph := OnnxGraph(names), model, PRODUCTS)
    types: list[tuple[int, Any]]
    if target.classes is None:
        flat = target.flat and target.count == 1
        tensors = [graph.flat(found.prediction) if flat else found.prediction.handle]
        types = [(TensorProto.DOUBLE, ["rows"] if flat else ["rows", target.count])]
    else:
        assert found.probabilities is not None
        labels = _labels(target.classes)
        tensors = [graph.node("Gather", labels, graph.place(found.prediction)), found.probabilities.handle]
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        types = [(kind, ["rows"]), (TensorProto.DOUBLE, ["rows", len(labels)])]
    graph.nodes += [helper.make_node("Identity", [tensor], [name]) for tensor, name in zip(tensors, OUTPUTS)]
    if sum(constant.ByteSize() for constant in graph.constants) > checker.MAXIMUM_PROTOBUF:
        raise TooLargeError("this model takes more than the 2 GB that ONNX allows; fit fewer centres")
    outputs = [helper.make_tensor_value_info(name, *kind) for name, kind in zip(OUTPUTS, types)]
    written = helper.make_model(
        _pruned(graph, outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="ridgekit",
        producer_version=VERSION,
    )
    return bytes(written.SerializeToString())


def _pruned(graph: OnnxGraph, outputs: list[ValueInfoProto]) -> GraphProto:
    """Without the nodes that lead to no output."""
    needed = {output.name for output in outputs}
    for node in reversed(graph.nodes):
        needed.update(node.input if node.output[0] in needed else ())
    nodes = [node for node in graph.nodes if node.output[0] in needed]
    constants = [constant for constant in graph.constants if constant.name in needed]
    return helper.make_graph(nodes, "ridgekit", list(graph.inputs.values()), outputs, constants)


def _labels(classes: Array) -> Array:
    labels = np.array(classes.tolist())
    return labels if labels.dtype.kind in "biuf" else np.array(list(map(label_text, classes)), dtype=object)


def _embedded(embedding: Embedding | Affine, rows: Encoded) -> Columns:
    if isinstance(embedding, Affine):
        return scaled(embedding, rows)
    ramps = embedding.ramps
    climbed = ((rows.dense[ramps.columns] - ramps.starts) / ramps.lengths).clip(0.0, 1.0) - embedding.centre
    stepped = [climbed * embedding.heights] if len(embedding.heights) else []
    return climbed.graph.joined([climbed @ embedding.mixing, *stepped])


def _shaped(shape: Shape, argument: Columns) -> Columns:
    if not isinstance(shape, Matern):
        return argument.apply("Exp")
    root = argument.clip(low=0.0).apply("Sqrt")
    total, *others = np.divide(shape.polynomial, shape.polynomial[-1]).tolist()
    for coefficient in others:
        total = root * total + coefficient
    values: Columns = (-root).apply("Exp") * total
    return values


def _kernel(kernel: KernelMap, rows: Encoded, coef: Floats) -> Columns:
    shape, count, overlap = SHAPES[kernel.shape], kernel.centre_count, kernel.overlap
    points, right = _embedded(kernel.embedding, rows), right_factor(kernel.embedding(kernel.centres), shape)
    argument = points.graph.joined([points, (points * points).sum()]) @ right[:-1] + right[-1]
    straight = [] if kernel.trend is None else [scaled(kernel.trend, rows) @ coef[count:]]
    if overlap is not None:
        levels = overlap.columns(kernel.centres)
        argument += (
            _shared(levels.multiply(-shape.factor * overlap.near), rows) + shape.factor * overlap.apart
        )
        straight.append(
            rows.times(overlap.toward(kernel.centres, shape, float).effects(coef[:count]), rows.dense.width)
        )
    return reduce(add, straight, _shaped(shape, argument) @ coef[:count])


def _shared(centres: Array, rows: Encoded) -> Columns:
    """The dot products of the rows' sparse columns with those of the centres, which have few entries."""
    graph, centres, products = rows.dense.graph, centres.tocsr(), []
    for levels in rows.sparse:
        own = centres[:, levels.start - rows.dense.width :][:, : levels.size]
        place, counts = (
            graph.looked_up(levels.place, np.arange(levels.size + 1.0)[:, None]),
            np.diff(own.indptr),
        )
        for slot in range(max(counts.max(), 1)):
            entries = np.where(counts > slot, own.indptr[:-1] + slot, -1)
            products.append(
                place.apply("Equal", np.r_[own.indices, -1][entries]) * np.r_[own.data, 0][entries]
            )
    total: Columns = reduce(add, products)
    return total


def _stack(stack: KernelStack, rows: Encoded, coef: Floats) -> Columns:
    return reduce(add, (_kernel(kernel, rows, part) for kernel, part in stack.with_parts_of(coef)))


def _forest(forest: Forest, rows: Encoded, coef: Floats) -> Columns:
    graph, counts = rows.dense.graph, forest.split_counts.astype(np.int64)
    assert isinstance(graph, OnnxGraph)
    projected = [rows.times(one.matrix, one.start) for one in forest.inputs.projections]
    dense = rows.dense[: forest.inputs.columns]
    if len(pairs := forest.inputs.pairs):
        plain = graph.joined([dense, *projected])
        first, second = plain[pairs[:, 0]], plain[pairs[:, 1]]
        projected.insert(0, (first - second) / (first.apply("Abs") + second.apply("Abs") + TINY))
    inputs = graph.joined([dense, *projected])
    roots, trees = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)[:, None]
    is_leaf = forest.children < 0
    below = roots[trees] + np.where(is_leaf, trees + ~forest.children, forest.children)
    sums = graph.node(
        "TreeEnsemble",
        inputs,
        domain=ML,
        n_targets=forest.size,
        tree_roots=roots.tolist(),
        nodes_featureids=forest.columns.tolist(),
        nodes_splits=forest.thresholds,
        nodes_modes=np.zeros(len(trees), np.uint8),  # true where the input is at most the split
        nodes_truenodeids=below[:, 0].tolist(),
        nodes_trueleafs=is_leaf[:, 0].astype(int).tolist(),
        nodes_falsenodeids=below[:, 1].tolist(),
        nodes_falseleafs=is_leaf[:, 1].astype(int).tolist(),
        leaf_targetids=np.repeat(forest.outputs, counts + 1).tolist(),
        leaf_weights=forest.values,
    )
    return Columns(graph, sums, forest.size) @ coef


def _repeats(repeats: Repeats, rows: Encoded, coef: Floats) -> Columns:
    graph, known = rows.dense.graph, leading_columns(repeats.centres, rows.dense.width)
    slack = LAST_DIGITS * np.abs(known).max(axis=0)
    apart = [
        (rows.dense[[k]] - known[:, k]).apply("Abs").apply("Greater", slack[k]) for k in range(len(slack))
    ]
    for levels in rows.sparse:
        own = repeats.centres[:, levels.start : levels.start + levels.size]
        numbers = np.r_[1.0 : levels.size + 1, 0]
        apart.append((graph.looked_up(levels.place, numbers[:, None]) - own @ numbers[:-1]).apply("Abs"))
    differences: Columns = reduce(add, apart)
    return differences.apply("Equal", 0) @ coef


PRODUCTS: Products = {**FORMULAS, Repeats: _repeats, KernelMap: _kernel, KernelStack: _stack, Forest: _forest}
