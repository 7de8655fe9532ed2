"""What NumPy, SciPy and torch do differently. The array chooses the library.

Everything else is written once against `namespace(array)`. Only NumPy is imported up front, so that a saved
model predicts without the others.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ridgekit.errors import RidgekitError
from ridgekit.linalg.threads import large_call, notice_scipy

Array: TypeAlias = Any
"""A NumPy array or a torch tensor; for input rows, also a SciPy CSR matrix."""
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
# Above this order SciPy's in-place routines save more memory than its second BLAS costs time.
IN_PLACE_ORDER = 1024
# From this order on, the work space of `syevd` has more entries than a 32-bit LAPACK can count.
SYEVD_OVERFLOW_ORDER = 32_767
SMALL_SPARSE = 100_000
SMALLEST_HALVED, SMALLEST_HALVED_TENSOR = 64, 2048


class NotPositiveDefiniteError(ArithmeticError):
    """A Cholesky factorisation broke down."""


def is_sparse(array: object) -> bool:
    return hasattr(array, "tocsr")


def is_tensor(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def on_gpu(array: object) -> bool:
    return bool(getattr(array, "is_cuda", False))


def namespace(array: Array) -> Any:
    if not is_tensor(array):
        return np
    import array_api_compat.torch

    return array_api_compat.torch


def to_numpy(array: Array) -> Any:
    if not is_tensor(array):
        return array
    array = array.detach().cpu().to_dense()
    return (array.float() if array.dtype == sys.modules["torch"].bfloat16 else array).numpy()


def from_tensor(tensor: Array) -> Array:
    """A user's tensor as a float32 or float64 one, or as a CSR matrix if it is a sparse matrix."""
    if tensor.device.type not in ("cpu", "cuda"):
        raise RidgekitError(
            f"the tensor is on {tensor.device.type!r}, but the sums need float64 on a CPU or a CUDA card; "
            "pass tensor.cpu()"
        )
    if tensor.is_complex():
        raise RidgekitError("Complex data not supported: the tensor must hold real numbers")
    tensor = tensor.detach()
    if not tensor.is_floating_point() or tensor.element_size() < 4:
        tensor = tensor.double()
    if tensor.layout == sys.modules["torch"].strided or tensor.ndim != 2 or tensor.dense_dim():
        return tensor.to_dense()
    cells = tensor.cpu().to_sparse_coo().coalesce()
    values, places = cells.values().numpy(), tuple(cells.indices().numpy())
    return scipy_module("sparse").csr_array((values, places), tuple(cells.shape))


@contextmanager
def without_autocast() -> Iterator[None]:
    """Under a caller's `torch.autocast` or TF32 setting, float32 products would keep three digits."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False), _without_tf32(torch):
        yield


@contextmanager
def _without_tf32(torch: Any) -> Iterator[None]:
    try:
        before, exact, choose = (
            torch.get_float32_matmul_precision(),
            "highest",
            torch.set_float32_matmul_precision,
        )
    except RuntimeError:  # the caller has used the newer of torch's two settings, which do not mix
        matmul = torch.backends.cuda.matmul
        before, exact, choose = matmul.fp32_precision, "ieee", partial(setattr, matmul, "fp32_precision")
    if before == exact:
        yield
        return
    choose(exact)
    try:
        yield
    finally:
        choose(before)


def like(values: Array, reference: Array, dtype: Any = None) -> Array:
    """`values` in the library and on the device of `reference`. A sparse matrix stays on the host."""
    if is_sparse(values) or (type(values) is type(reference) is np.ndarray and dtype is None):
        return values
    if not is_tensor(reference):
        return np.asarray(to_numpy(values), dtype=dtype)
    moved = to_device(values, reference.device)
    return moved if dtype is None else moved.to(dtype)


def to_device(array: Array, device: Any) -> Array:
    try:
        import torch
    except ImportError:
        raise RidgekitError("a device needs torch; install ridgekit with its `torch` extra") from None
    kind = str(device).partition(":")[0]
    if kind == "mps":
        raise RidgekitError("the device 'mps' has no float64, which the sums need; leave the device unset")
    if kind not in ("cpu", "cuda"):
        raise RidgekitError(f"there is no device {device!r}; use 'cuda' or 'cpu'")
    if kind == "cuda" and not torch.cuda.is_available():
        raise RidgekitError(f"torch finds no CUDA card for device {device!r}; leave the device unset")
    if not is_tensor(array):
        array = np.asarray(array)
        # torch shares memory only with writable arrays that run forwards.
        shareable = array.flags.writeable and min(array.strides, default=0) >= 0
        array = torch.from_numpy(array if shareable else array.copy())
    return array.detach().to(device)


def on_card_of(array: Array) -> Any:
    """A context in which the array's card is the current one, on which Triton launches its programs."""
    return sys.modules["torch"].cuda.device_of(array)


def free_device_bytes(array: Array) -> int:
    cuda = sys.modules["torch"].cuda
    cached = cuda.memory_reserved(array.device) - cuda.memory_allocated(array.device)
    return int(cuda.mem_get_info(array.device)[0] + cached)


def double(array: Array) -> Array:
    return array.astype(np.float64, copy=False) if hasattr(array, "astype") else array.double()


def single(array: Array) -> Array:
    return array.astype(np.float32, copy=False) if hasattr(array, "astype") else array.float()


def dense(array: Array) -> Array:
    return array.toarray() if is_sparse(array) else array


def dense_if_small(array: Array) -> Array:
    """A slice of a sparse matrix takes SciPy longer to start than a few rows take to write out."""
    return array.toarray() if is_sparse(array) and math.prod(array.shape) <= SMALL_SPARSE else array


def join(arrays: Sequence[Array], axis: int = 0) -> Array:
    return arrays[0] if len(arrays) == 1 else namespace(arrays[0]).concat(list(arrays), axis=axis)


def row_squares(matrix: Array) -> Array:
    """Each row's sum of squares, without a squared copy of the matrix."""
    if is_sparse(matrix):
        return matrix.power(2).sum(axis=1)
    return namespace(matrix).einsum("...j,...j->...", matrix, matrix)


def raise_to(array: Array, floor: float) -> Array:
    """Lift values below `floor` to it, in place."""
    return array.clamp_(min=floor) if is_tensor(array) else np.maximum(array, floor, out=array)


def clip_to_unit(array: Array) -> Array:
    """In place."""
    return array.clamp_(0.0, 1.0) if is_tensor(array) else array.clip(0.0, 1.0, out=array)


def add_to_diagonal(matrix: Array, values: Array) -> Array:
    diagonal = matrix.diagonal(0, -2, -1) if is_tensor(matrix) else np.einsum("...ii->...i", matrix)
    diagonal += values
    return matrix


def product(left: Array, right: Array) -> Array:
    """`left @ right`, on all threads if it is large."""
    with large_call(2 * left.shape[0] * math.prod(right.shape)):
        return left @ right


def eigh(matrix: Array) -> tuple[Floats, Array]:
    """Ascending eigenvalues, on the host, and eigenvectors. May overwrite `matrix`."""
    overflows = len(matrix) >= SYEVD_OVERFLOW_ORDER and not on_gpu(matrix)
    in_place = overflows or (not is_tensor(matrix) and len(matrix) > IN_PLACE_ORDER)
    linalg = scipy_module("linalg") if in_place else namespace(matrix).linalg
    with large_call(4 * len(matrix) ** 3):
        if in_place:
            driver = "evr" if overflows else "evd"
            values, vectors = linalg.eigh(
                to_numpy(matrix).T, overwrite_a=True, check_finite=False, driver=driver
            )
        else:
            values, vectors = linalg.eigh(matrix)
    return to_numpy(values), like(vectors, matrix)


def cholesky(matrix: Array) -> Array:
    """The upper triangular R with RᵀR = `matrix`. Reads the upper triangle, and may overwrite it."""
    if is_tensor(matrix):
        lower, failed = sys.modules["torch"].linalg.cholesky_ex(matrix.mT)
    else:
        lower, failed = _lapack("potrf", matrix.T, lower=True, overwrite_a=True, clean=True)
    if failed:
        raise NotPositiveDefiniteError
    return lower.T


def invert_upper(root: Array) -> Array:
    """The inverse of an upper triangular matrix. May overwrite `root`."""
    if is_tensor(root) and len(root) <= SMALLEST_HALVED_TENSOR:
        torch = sys.modules["torch"]
        identity = torch.eye(len(root), dtype=root.dtype, device=root.device)
        return torch.linalg.solve_triangular(root, identity, upper=True)
    if not is_tensor(root) and not SMALLEST_HALVED < len(root) <= IN_PLACE_ORDER:
        return _lapack("trtri", root.T, lower=True, overwrite_c=True)[0].T
    # At these sizes two halves and two products are several times faster than the library's own routine.
    half = len(root) // 2
    for corner in (slice(half), slice(half, None)):
        root[corner, corner] = invert_upper(root[corner, corner])
    root[:half, half:] = -(root[:half, :half] @ root[:half, half:] @ root[half:, half:])
    return root


def invert_positive(matrix: Array) -> Array:
    """The inverse of a positive definite matrix. May overwrite `matrix`."""
    root = invert_upper(cholesky(matrix))
    return product(root, root.T)


def solve_upper(root: Array, right: Array, transposed: bool = False) -> Array:
    """R⁻¹ `right`, or R⁻ᵀ `right`, for the R that `cholesky` gave."""
    if is_tensor(root):
        return sys.modules["torch"].linalg.solve_triangular(
            root.T if transposed else root, right, upper=not transposed
        )
    return _lapack("trtrs", root.T, right, lower=True, trans=not transposed)[0]


def pivoted_qr(matrix: Floats) -> tuple[Floats, Floats]:
    """Q with orthonormal columns and the W with `matrix`·W = Q, whatever the scales of rows and columns."""
    # Householder steps keep small rows accurate only if the large ones come first.
    order, qr = np.argsort(-np.abs(matrix).max(axis=1), kind="stable"), scipy_module("linalg").qr
    with large_call(4 * matrix.size * matrix.shape[1]):
        q, r, pivots = qr(matrix[order], mode="economic", pivoting=True, check_finite=False)
    return q[np.argsort(order)], invert_upper(np.ascontiguousarray(r))[np.argsort(pivots)]


@cache
def scipy_module(name: str) -> Any:
    """Imported on first use, as that takes longer than most fits."""
    module = import_module(f"scipy.{name}")
    notice_scipy()
    return module


def _lapack(name: str, matrix: Array, *arguments: Any, **options: Any) -> Any:
    routine = scipy_module("linalg").get_lapack_funcs(name, (matrix,))
    with large_call(len(matrix) ** 3 / 3):
        return routine(matrix, *arguments, **options)
