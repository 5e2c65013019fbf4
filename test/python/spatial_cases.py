"""Convolution, pooling, batch norm and resizing with each attribute, and what PyTorch gives."""

import functools
import math

import torch
import torch.nn.functional as F

from fused_cases import Case

CASES = []
IMAGE = "2x4x7x9xT"


def case(variant, op, reference, x=IMAGE, **operands):
    """The results have the shapes that `reference` gives."""
    operands = dict(x=x, **operands)
    shapes = {name: map(int, spec.split()[0].split("x")[:-1]) for name, spec in operands.items()}
    results = reference(**{name: torch.ones(*shape).double() for name, shape in shapes.items()})
    types = [
        "x".join([*map(str, y.shape), "T" if y.is_floating_point() else "i64"])
        for y in (results if isinstance(results, tuple) else [results])
    ]
    CASES.append(Case(f"{op.split()[0]}_{variant}", op, operands, types, reference))


def channels_last(function):
    def reference(**operands):
        moved = {name: x.movedim(-1, 1) if x.ndim > 1 else x for name, x in operands.items()}
        return function(**moved).movedim(1, -1)

    return reference


def gradient(function, *shape):
    """The transpose of a linear function of a tensor of this shape."""
    return lambda x: torch.func.vjp(function, x.new_zeros(shape))[1](x)[0]


# Convolution.

case(
    "groups",
    "convolution %x, %w bias %b strides [2, 1] low [1, 3] high [1, 3] dilations [1, 2] groups 2",
    lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 3), (1, 2), 2),
    w="6x2x3x2xT",
    b="6xW",
)
case(
    "channels_last",
    "convolution %x, %w bias %b low [-1, 2] high [1, -2] flip [1] input_axes [0, 3, 1, 2] "
    "weight_axes [0, 3, 1, 2] result_axes [0, 3, 1, 2]",
    channels_last(lambda x, w, b: F.conv2d(F.pad(x, (2, -2, -1, 1)), w.flip(3), b)),
    x="2x6x7x3xT",
    w="5x2x3x3xT",
    b="5xT",
)
case(
    "transposed",
    "convolution %x, %w input_dilations [2, 3] low [1, 2] sizes [14, 27] dilations [1, 2] "
    "flip [0, 1] weight_axes [1, 0, 2, 3]",
    lambda x, w: F.conv_transpose2d(x, w, None, (2, 3), (1, 0), (1, 0), dilation=(1, 2)),
    w="4x3x3x2xT",
)
case(
    "input_dilation",
    "convolution %x, %w input_dilations [3] low [2] high [1] strides [2]",
    lambda x, w: F.conv1d(F.pad(F.pad(x[..., None], (0, 2)).flatten(2), (2, -1)), w, stride=2),
    x="2x3x5xT",
    w="4x3x4xT",
)
case(
    "weight_gradient",
    "convolution %x, %w low [1, 0] dilations [2, 2] sizes [3, 2] batch_groups 2 "
    "input_axes [1, 0, 2, 3] weight_axes [1, 0, 2, 3] result_axes [1, 0, 2, 3]",
    lambda x, w: gradient(lambda k: F.conv2d(x, k, None, 2, (1, 0), groups=2), 6, 2, 3, 2)(w),
    w="2x6x4x4xT",
)
case("rank0", "convolution %x, %w", lambda x, w: x @ w.T, x="3x5xT", w="4x5xT")
case(
    "rank3",
    "convolution %x, %w strides [1, 2, 3]",
    lambda x, w: F.conv3d(x, w, stride=(1, 2, 3)),
    x="1x2x3x5x7xT",
    w="3x2x2x2x1xT",
)

# Pooling.

case(
    "ceil",
    "max_pool %x window [3, 2] strides [2, 2] low [1, 1] high [1, 1] dilations [2, 1] ceil "
    "with_positions",
    lambda x: F.max_pool2d(x, (3, 2), 2, 1, (2, 1), ceil_mode=True, return_indices=True),
)
case(
    "axes",
    "max_pool %x window [2, 3] high [0, 2] axes [1, 2]",
    channels_last(lambda x: F.max_pool2d(F.pad(x, (0, 2), value=-math.inf), (2, 3), 1)),
)

WINDOWS = "window [3, 2] strides [2, 2] low [1, 1] high [1, 1]"
for name, words, settings in (
    ("inside", "ceil", dict(ceil_mode=True, count_include_pad=False)),
    ("padding", "count_padding", {}),
    ("ceil", "count_padding ceil", dict(ceil_mode=True)),
    ("divisor", "divisor -5", dict(divisor_override=-5)),
):
    pool = functools.partial(F.avg_pool2d, kernel_size=(3, 2), stride=2, padding=1, **settings)
    case(name, f"average_pool %x {WINDOWS} {words}", lambda x, f=pool: f(x), x="2x8x9xT")
    if "ceil" in words:
        op = f"average_pool %x {WINDOWS} {words} transposed sizes [8, 9]"
        case(f"{name}_transposed", op, gradient(pool, 2, 8, 9), x="2x5x5xT")
case(
    "dilated",
    "average_pool %x window [3] low [3] high [2] dilations [2]",
    lambda x: F.pad(x, (3, 2), value=math.nan).unfold(1, 5, 1)[..., ::2].nanmean(2),
    x="2x9xT",
)

case(
    "positions",
    "adaptive_max_pool %x sizes [4, 11] with_positions",
    lambda x: F.adaptive_max_pool2d(x, (4, 11), return_indices=True),
)
case(
    "axes",
    "adaptive_average_pool %x sizes [3, 10] axes [1, 2]",
    channels_last(lambda x: F.adaptive_avg_pool2d(x, (3, 10))),
)
case(
    "transposed",
    "adaptive_average_pool %x sizes [5, 23] transposed",
    gradient(lambda x: F.adaptive_avg_pool2d(x, (7, 9)), 2, 4, 5, 23),
)

# Batch norm.

case(
    "inference",
    "batch_norm %x gamma %g beta %b mean %m variance %v axis 1 eps 0.25",
    lambda x, g, b, m, v: F.batch_norm(x, m, v, g, b, eps=0.25),
    **dict.fromkeys("gbmv", "4xW"),
)
case(
    "training",
    "batch_norm %x gamma %g axis 3",
    channels_last(lambda x, g: F.batch_norm(x, None, None, g, training=True)),
    x=f"{IMAGE} range = [20.0, 28.0]",
    g="9xT",
)
CASES[-1].results += ["9xW", "9xW"]
CASES[-1].reference = lambda x, g, normalize=CASES[-1].reference: (
    normalize(x=x, g=g),
    *reversed(torch.var_mean(x, (0, 1, 2), correction=0)),
)

# Resizing.

for name, words, settings in (
    ("floor", "nearest %x coordinates asymmetric rounding floor", dict(mode="nearest")),
    ("exact", "nearest %x", dict(mode="nearest-exact")),
    ("linear", "linear %x", dict(mode="bilinear")),
    ("cubic", "cubic %x coordinates align_corners", dict(mode="bicubic", align_corners=True)),
    ("triangle", "linear %x antialias exclude_outside", dict(mode="bilinear", antialias=True)),
    (
        "keys",
        "cubic %x cubic_a -0.5 antialias exclude_outside",
        dict(mode="bicubic", antialias=True),
    ),
):
    op = "resize " + words.replace("%x", "%x sizes [12, 4]")
    case(name, op, lambda x, s=settings: F.interpolate(x, (12, 4), **s))
case(
    "scales",
    "resize cubic %x sizes [6, 4] scales [1.7, 0.6] axes [1, 2]",
    channels_last(lambda x: F.interpolate(x, scale_factor=(1.7, 0.6), mode="bicubic")),
)

# PyTorch lacks these conventions, so their coordinates are worked out here.
# The coordinates are 0.5, 2.5, 4.5 and 6.5.
case("half_down", "resize nearest %x sizes [4] rounding half_down", lambda x: x[::2], x="8xT")
case(
    "first",
    "resize nearest %x sizes [1, 4] coordinates half_pixel_or_first rounding ceil",
    lambda x: x[:1, 1::2],
    x="5x8xT",
)
# The coordinates are 1 and 3, where `half_pixel` has 0.5 and 2.5.
case(
    "symmetric",
    "resize linear %x sizes [2] scales [0.5] coordinates half_pixel_symmetric",
    lambda x: x[1::2],
    x="5xT",
)
