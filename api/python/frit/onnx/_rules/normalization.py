"""The norms."""

from frit import ops
from frit.onnx._graph import Tensor
from frit.onnx._rules.reductions import REDUCTIONS, Axes, list_spatial_axes, reduce
from frit.onnx._rules.table import align, choose, pad, rule, widened, wrap
from frit.onnx._types import get_type, widen


def _standardize(x: Tensor, axes: Axes, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the mean, and the reciprocal of the deviation."""
    centred = x - (mean := reduce("mean", x, axes))
    scale = (reduce("mean", centred * centred, axes) + epsilon).rsqrt()
    return centred * scale, mean, scale


def _affine(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return x * align(scale, 1, x.ndim) + align(bias, 1, x.ndim)


@rule("LayerNormalization")
def _layer_normalization(
    x: Tensor, scale: Tensor, bias: Tensor = None, *, axis: int, epsilon: float, stash_type: int
) -> tuple[Tensor, ...]:
    y, *statistics = _standardize(widen(x), range(wrap(axis, x.ndim), x.ndim), epsilon)
    y = y * scale.to(y.dtype) if bias is None else y * scale.to(y.dtype) + bias.to(y.dtype)
    return y.to(x.dtype), *(each.to(get_type(stash_type)) for each in statistics)


@rule("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, Tensor]:
    x, axes = widen(x), range(wrap(axis, x.ndim), x.ndim)
    factor = (reduce("mean", x * x, axes) + epsilon).rsqrt()
    return (x * factor * scale.to(x.dtype)).to(scale.dtype), factor.to(get_type(stash_type))


@rule("InstanceNormalization")
@widened
def _instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return _affine(_standardize(x, list_spatial_axes(x), epsilon)[0], scale, bias)


@rule("GroupNormalization")
@widened
def _group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float, version: int
) -> Tensor:
    groups = x.reshape(x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])
    y = _standardize(groups, list_spatial_axes(groups), epsilon)[0]
    if version < 21:
        return _affine(y, scale, bias).reshape(x.shape)
    return _affine(y.reshape(x.shape), scale, bias)


@rule("BatchNormalization")
def _batch_normalization(
    x: Tensor,
    *parameters: Tensor,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    is_test: int = 1,
) -> tuple[Tensor, ...]:
    gamma, beta, mean, variance = parameters
    if x.ndim == 1:
        inputs = x.reshape(*x.shape, 1), *parameters
        options = dict(epsilon=epsilon, momentum=momentum, training_mode=training_mode)
        y, *running = _batch_normalization(*inputs, **options)  # type: ignore[arg-type]
        return y.reshape(x.shape), *running
    if is_test and not training_mode:
        return (ops.batch_norm(x, gamma, beta, mean, variance, eps=epsilon),)
    y, *found = x.graph.apply("batch_norm", x, gamma, beta, eps=epsilon)
    pairs = zip((mean, variance), found, strict=True)
    running = [old * momentum + new.to(old.dtype) * (1 - momentum) for old, new in pairs]
    return y.reshape(x.shape), *running


@rule("LpNormalization")
@widened
def _lp_normalization(x: Tensor, *, axis: int, p: int) -> Tensor:
    norm = REDUCTIONS[choose("p", p, {1: "L1", 2: "L2"})](x, [axis])
    return ops.where(norm == 0, 0, x / norm)


@rule("LRN")
@widened
def _local_response(x: Tensor, *, size: int, alpha: float, beta: float, bias: float) -> Tensor:
    squares = pad(x * x, 1, (size - 1) // 2, size // 2)
    total = sum(squares.narrow(1, i, x.shape[1]) for i in range(size))
    return x / (total * (alpha / size) + bias) ** beta
