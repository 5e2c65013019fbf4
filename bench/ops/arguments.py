"""Arguments of realistic size for the operators of `op_db`, by their names there.

A name that starts with a dot is in `nn.functional`. Most operators read or write about 2²² elements
on a CPU, and 16 times as many on a GPU.
"""

import math

import torch

from bench.ops import layers
from bench.ops.cases import Arguments as A
from bench.ops.cases import Inputs, Maker

WIDTH = 4096


def _count(s: Inputs) -> int:
    return s.rows * WIDTH


def _side(s: Inputs) -> int:
    """Of a square matrix."""
    return math.isqrt(_count(s))


def _near_one(s: Inputs) -> torch.Tensor:
    """Factors whose product stays in range along a row."""
    return s.uniform(0.99, 1.01, *s.matrix)


def _row_indices(s: Inputs, count: int) -> torch.Tensor:
    """`count` distinct places in each row."""
    return (s.distinct(WIDTH, count) + s.integers(WIDTH, s.rows, 1)) % WIDTH


def _scatter(reduction: str) -> Maker:
    return lambda s: A(
        s.x(), 1, s.integers(WIDTH, s.rows, 1024), s.normal(s.rows, 1024), reduce=reduction
    )


def _index_reduce(reduction: str) -> Maker:
    return lambda s: A(s.x(), 0, s.integers(s.rows, s.rows), s.x(), reduction)


ELEMENTWISE: dict[str, Maker] = {
    "addcdiv": lambda s: A(s.x(), s.x(), s.probabilities(), value=0.1),
    "addcmul": lambda s: A(s.x(), s.x(), s.x(), value=0.1),
    "clamp": lambda s: A(s.x(), -1.0, 1.0),
    "clone": lambda s: A(s.x()),
    "lerp": lambda s: A(s.x(), s.x(), s.probabilities()),
    "logaddexp2": lambda s: A(s.x(), s.x()),
    "masked_fill": lambda s: A(s.x(), s.mask(*s.matrix), -1.0),
    "masked.logaddexp": lambda s: A(s.x(), s.x(), input_mask=s.mask(*s.matrix)),
    "where": lambda s: A(s.x(), s.mask(*s.matrix), s.x()),
    "to": lambda s: A(s.x(), torch.float16),
    "ldexp": lambda s: A(s.x(), s.integers(16, *s.matrix).int() - 8),
    "pow float_power __rpow__ xlogy special.xlog1py": lambda s: A(
        s.uniform(0.1, 4, *s.matrix), s.uniform(0.1, 4, *s.matrix)
    ),
    "special.entr": lambda s: A(s.probabilities()),
    "cross linalg.cross": lambda s: A(*(s.normal(_count(s) // 4, 3) for _ in range(2)), dim=1),
    "diff": lambda s: A(s.x()),
    "gradient": lambda s: A(s.x(), dim=1),
    "bucketize": lambda s: A(s.x().detach(), torch.linspace(-3, 3, 255, device=s.device)),
    "searchsorted": lambda s: A(torch.linspace(-3, 3, 255, device=s.device), s.x().detach()),
    "isin": lambda s: A(s.integers(1000, *s.matrix), s.integers(1000, 8)),
}

CREATION: dict[str, Maker] = {
    "arange": lambda s: A(_count(s), device=s.device),
    "eye": lambda s: A(_side(s), device=s.device),
    "linspace logspace": lambda s: A(0, 1, _count(s), device=s.device),
    "linspace.tensor_overload logspace.tensor_overload": lambda s: A(
        s.normal().detach(), s.normal().detach(), _count(s), device=s.device
    ),
    "zeros ones randn": lambda s: A(s.matrix, device=s.device),
    "full": lambda s: A(s.matrix, 2.5, device=s.device),
    "zeros_like ones_like rand_like randn_like": lambda s: A(s.x().detach()),
    "zero_": lambda s: A(s.x()),
    "full_like": lambda s: A(s.x().detach(), 2.5),
    "new_zeros new_ones": lambda s: A(s.normal(1).detach(), s.matrix),
    "new_full": lambda s: A(s.normal(1).detach(), s.matrix, 2.5),
    "randint": lambda s: A(1000, s.matrix, device=s.device),
    "randint_like": lambda s: A(s.x().detach(), 1000),
    "cauchy exponential log_normal normal.in_place uniform": lambda s: A(s.x().detach()),
    "geometric": lambda s: A(s.x().detach(), 0.3),
    "normal": lambda s: A(s.x(), s.probabilities()),
    "normal.number_mean": lambda s: A(s.probabilities(), 0.5),
    "bernoulli": lambda s: A(s.probabilities()),
    "multinomial": lambda s: A(s.probabilities().detach(), 1),
    "tril_indices triu_indices": lambda s: A(_side(s), _side(s), device=s.device),
    """signal.windows.bartlett signal.windows.blackman signal.windows.cosine signal.windows.hamming
    signal.windows.hann signal.windows.nuttall signal.windows.general_hamming""": lambda s: A(
        _count(s) // 4, device=s.device
    ),
    "signal.windows.exponential": lambda s: A(_count(s) // 4, tau=1e5, device=s.device),
    "signal.windows.gaussian": lambda s: A(_count(s) // 4, std=1e5, device=s.device),
    "signal.windows.general_cosine": lambda s: A(
        _count(s) // 4, a=[0.42, 0.5, 0.08], device=s.device
    ),
}

MOVEMENT: dict[str, Maker] = {
    "alias_copy t_copy fliplr flipud tril triu fft.fftshift fft.ifftshift": lambda s: A(s.x()),
    "contiguous ravel": lambda s: A(s.x().detach().T.requires_grad_(s.gradients)),
    "reshape": lambda s: A(s.x().detach().T.requires_grad_(s.gradients), (-1, 64)),
    "view_copy": lambda s: A(s.x(), (-1, 64)),
    "as_strided_copy": lambda s: A(s.x(), (s.rows, 2048), (WIDTH, 1), 1024),
    "expand_copy": lambda s: A(s.normal(1, WIDTH), s.matrix),
    "narrow_copy": lambda s: A(s.x(), 1, 1000, 3000),
    "permute_copy": lambda s: A(s.image(), (0, 2, 3, 1)),
    "transpose_copy": lambda s: A(s.image(), 1, 2),
    "squeeze_copy": lambda s: A(s.normal(s.rows, 1, WIDTH)),
    "unsqueeze_copy": lambda s: A(s.x(), 1),
    "unbind_copy": lambda s: A(s.normal(s.rows, 4, 1024), 1),
    "split_with_sizes_copy": lambda s: A(s.x(), [2048, 1024, 1024], 1),
    "unfold_copy": lambda s: A(s.normal(s.rows, 2048), 1, 256, 128),
    "flip": lambda s: A(s.image(), (1, 3)),
    "roll": lambda s: A(s.image(), (-3, -3), (2, 3)),
    "rot90": lambda s: A(s.image(), 1, (2, 3)),
    "repeat tile": lambda s: A(s.normal(s.rows // 2, 1024), (2, 4)),
    "cat": lambda s: A([s.normal(s.rows, n) for n in (2048, 1024, 1024)], 1),
    "stack hstack vstack dstack column_stack": lambda s: A(
        [s.normal(s.rows, 1024) for _ in range(4)]
    ),
    "_chunk_cat": lambda s: A([s.normal(s.rows, 1024) for _ in range(4)], 0, 8),
    "block_diag": lambda s: A(*(s.normal(s.rows // 4, 1024) for _ in range(4))),
    "cartesian_prod": lambda s: A(s.normal(s.rows), s.normal(2048)),
    "diag diagflat": lambda s: A(s.normal(_side(s))),
    "diag_embed": lambda s: A(s.normal(s.rows, 64)),
    "diagonal_copy": lambda s: A(s.normal(16 * s.rows, 16, 16), 0, 1, 2),
    "diagonal_scatter": lambda s: A(s.normal(s.rows, 64, 64), s.normal(s.rows, 64), 0, 1, 2),
    "select_scatter": lambda s: A(s.normal(s.rows, 4, 1024), s.normal(s.rows, 1024), 1, 2),
    "slice_scatter": lambda s: A(s.x(), s.normal(s.rows, 1024), 1, 1024, 2048),
    "constant_pad_nd": lambda s: A(s.image(), (1, 1, 1, 1)),
}

INDEXING: dict[str, Maker] = {
    "__getitem__": lambda s: A(s.x(), s.integers(s.rows, s.rows)),
    "index_select": lambda s: A(s.x(), 0, s.integers(s.rows, s.rows)),
    "gather": lambda s: A(s.x(), 1, s.integers(WIDTH, s.rows, 1024)),
    "take_along_dim": lambda s: A(s.x(), s.integers(WIDTH, s.rows, 1024), 1),
    "take": lambda s: A(s.x(), s.integers(_count(s), _count(s) // 16)),
    "put": lambda s: A(
        s.normal(_count(s) // 4), s.distinct(_count(s) // 4, 64 * s.rows), s.normal(64 * s.rows)
    ),
    "index_add": lambda s: A(s.x(), 0, s.integers(s.rows, s.rows), s.x()),
    "index_copy": lambda s: A(
        s.x(), 0, s.distinct(s.rows, s.rows // 2), s.normal(s.rows // 2, WIDTH)
    ),
    "index_fill": lambda s: A(s.x(), 1, s.distinct(WIDTH, 256), -1.0),
    "index_put": lambda s: A(
        s.x(), (s.distinct(s.rows, s.rows // 2),), s.normal(s.rows // 2, WIDTH)
    ),
    "_unsafe_masked_index": lambda s: A(s.x(), s.mask(s.rows, 1), [s.integers(s.rows, s.rows)], 0),
    "_unsafe_masked_index_put_accumulate": lambda s: A(
        s.x(), s.mask(s.rows, 1), [s.integers(s.rows, s.rows)], s.x()
    ),
    "scatter": lambda s: A(s.x(), 1, _row_indices(s, 1024), s.normal(s.rows, 1024)),
    "scatter_add": lambda s: A(s.x(), 1, s.integers(WIDTH, s.rows, 1024), s.normal(s.rows, 1024)),
    "masked_scatter": lambda s: A(s.x(), s.mask(s.rows, 1), s.x()),
    "unravel_index": lambda s: A(s.integers(_count(s), _count(s) // 4), s.spatial(2)),
    **{f"scatter_reduce.{x}": _scatter(x) for x in ("sum", "prod", "mean", "amin", "amax")},
    **{f"index_reduce.{x}": _index_reduce(x) for x in ("prod", "mean", "amin", "amax")},
}

REDUCTIONS: dict[str, Maker] = {
    "max.reduction_no_dim min.reduction_no_dim norm": lambda s: A(s.x()),
    "norm.fro": lambda s: A(s.x(), "fro"),
    "norm.inf": lambda s: A(s.x(), torch.inf),
    """max.reduction_with_dim min.reduction_with_dim aminmax logsumexp var_mean std_mean
    var_mean.unbiased std_mean.unbiased trapz trapezoid cumulative_trapezoid cumsum cummax cummin
    logcumsumexp softmax log_softmax .softmin torch.ops.aten._safe_softmax.default""": lambda s: A(
        s.x(), dim=1
    ),
    "softmax.with_dtype log_softmax.with_dtype .softmin.with_dtype": lambda s: A(
        s.narrow(*s.matrix), 1, dtype=torch.float32
    ),
    "_softmax_backward_data": lambda s: A(s.x(), s.probabilities(), 1, s.dtype),
    "prod cumprod": lambda s: A(_near_one(s), dim=1),
    "masked.prod masked.cumprod": lambda s: A(_near_one(s), dim=1, mask=s.mask(*s.matrix)),
    "masked.cumsum masked.softmax masked.log_softmax masked.softmin": lambda s: A(
        s.x(), dim=1, mask=s.mask(*s.matrix)
    ),
    "masked.norm masked.normalize": lambda s: A(s.x(), 2.0, 1, mask=s.mask(*s.matrix)),
    "sum_to_size": lambda s: A(s.x(), (1, WIDTH)),
    "dist": lambda s: A(s.x(), s.x()),
    "renorm": lambda s: A(s.x(), 2, 0, 1.0),
    "trace": lambda s: A(s.normal(_side(s), _side(s))),
    "linalg.vander": lambda s: A(s.uniform(0.5, 1.5, _count(s) // 16), N=16),
}

SORTING: dict[str, Maker] = {
    "sort argsort": lambda s: A(s.normal(s.rows // 8, WIDTH), stable=True),
    "msort": lambda s: A(s.normal(256, s.rows)),
    "topk kthvalue": lambda s: A(s.normal(s.rows // 8, WIDTH), 8),
    "median nanmedian": lambda s: A(s.normal(s.rows // 8, WIDTH), 1),
    "masked.median": lambda s: A(s.normal(s.rows // 8, WIDTH), 1, mask=s.mask(s.rows // 8, WIDTH)),
    "histc": lambda s: A(s.x().detach(), 64, -4, 4),
}

PRODUCTS: dict[str, Maker] = {
    "mm": lambda s: A(s.narrow(s.rows, 1024), s.narrow(1024, 1024)),
    "matmul": lambda s: A(s.narrow(8 * s.k, 128, 1024), s.narrow(1024, 1024)),
    "__rmatmul__": lambda s: A(s.narrow(1024, 1024), s.narrow(s.rows, 1024)),
    "inner": lambda s: A(s.narrow(s.rows, 1024), s.narrow(1024, 1024)),
    "addmm addmm.decomposed": lambda s: A(
        s.narrow(1024), s.narrow(s.rows, 1024), s.narrow(1024, 1024)
    ),
    "bmm": lambda s: A(s.narrow(16 * s.k, 512, 64), s.narrow(16 * s.k, 64, 512)),
    "baddbmm": lambda s: A(
        s.narrow(16 * s.k, 512, 512), s.narrow(16 * s.k, 512, 64), s.narrow(16 * s.k, 64, 512)
    ),
    "addbmm": lambda s: A(
        s.normal(512, 512), s.normal(16 * s.k, 512, 128), s.normal(16 * s.k, 128, 512)
    ),
    "einsum": lambda s: A([s.narrow(2 * s.k, 512, 8, 64) for _ in range(2)], "bqhd,bkhd->bhqk"),
    "tensordot": lambda s: A(s.narrow(s.rows, 16, 64), s.narrow(16, 64, 1024), dims=2),
    "linalg.multi_dot": lambda s: A(
        [s.narrow(s.rows, 1024), s.narrow(1024, 256), s.narrow(256, 1024)]
    ),
    "mv": lambda s: A(s.x(), s.normal(WIDTH)),
    "addmv": lambda s: A(s.normal(s.rows), s.x(), s.normal(WIDTH)),
    "dot vdot": lambda s: A(s.normal(_count(s)), s.normal(_count(s))),
    "linalg.vecdot": lambda s: A(s.x(), s.x()),
    "outer": lambda s: A(s.normal(s.rows), s.normal(WIDTH)),
    "addr": lambda s: A(s.x(), s.normal(s.rows), s.normal(WIDTH)),
    "kron": lambda s: A(s.normal(16 * s.k, 64), s.normal(64, 64)),
    "cdist": lambda s: A(s.normal(s.rows, 128), s.normal(1024, 128)),
}

_TABLES = [ELEMENTWISE, CREATION, MOVEMENT, INDEXING, REDUCTIONS, SORTING, PRODUCTS, *layers.TABLES]
ARGUMENTS = {
    "nn.functional" * name.startswith(".") + name: make
    for table in _TABLES
    for names, make in table.items()
    for name in names.split()
}
