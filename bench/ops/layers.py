"""Arguments of realistic size for the layers and the losses of `op_db`. See `arguments.py`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.ops.cases import Arguments as A
from bench.ops.cases import Inputs, Maker

WIDTH, CHANNELS = 4096, 64


def _labels(s: Inputs) -> Tensor:
    return s.integers(WIDTH, s.rows)


def _signs(s: Inputs, *shape: int) -> Tensor:
    return s.mask(*shape).to(s.dtype) * 2 - 1


def _statistics(s: Inputs) -> list[Tensor]:
    """A batch norm's running mean and variance."""
    return [s.normal(CHANNELS).detach(), s.uniform(0.5, 2, CHANNELS).detach()]


def _affine(s: Inputs, size: int = CHANNELS) -> list[Tensor]:
    return [s.normal(size), s.normal(size)]


def _small(s: Inputs, rank: int) -> tuple[int, ...]:
    """The shape of a quarter of the usual batch."""
    return 4 * s.k, *s.spatial(rank)[1:]


def _grid(s: Inputs, rank: int) -> Tensor:
    """A slight warp of the identity, as optical flow gives."""
    shape = list(_small(s, rank))
    identity = torch.eye(rank, rank + 1, device=s.device).expand(shape[0], -1, -1)
    grid = F.affine_grid(identity, shape, align_corners=False)
    return (grid + 0.05 * torch.randn_like(grid)).to(s.dtype).requires_grad_(s.gradients)


def _convolve(rank: int) -> Maker:
    return lambda s: A(
        s.narrow(*_small(s, rank)),
        s.narrow(CHANNELS, CHANNELS, *[3] * rank),
        s.narrow(CHANNELS),
        padding=1,
    )


def _upsample(rank: int) -> Maker:
    """A transposed convolution that doubles each side."""

    def make(s: Inputs) -> A:
        batch, channels, *sides = _small(s, rank)
        x = s.narrow(batch, channels, *(side // 2 for side in sides))
        weights = s.narrow(channels, channels, *[4] * rank)
        return A(x, weights, s.narrow(channels), stride=2, padding=1)

    return make


def _unpool(rank: int) -> Maker:
    def make(s: Inputs) -> A:
        pool = getattr(F, f"max_pool{rank}d")
        values, indices = pool(s.image(rank).detach(), 2, return_indices=True)
        return A(values.requires_grad_(s.gradients), indices, 2)

    return make


def _interpolate(mode: str, rank: int = 2) -> Maker:
    def make(s: Inputs) -> A:
        batch, channels, *sides = s.spatial(rank)
        x = s.normal(batch, channels, *(side // 2 for side in sides))
        return A(x, scale_factor=2, mode=mode)

    return make


def _attend_with_heads(s: Inputs) -> A:
    x, width = s.narrow(512, 2 * s.k, 512), 512
    inner, outer = (s.narrow(n * width, width).detach() / width**0.5 for n in (3, 1))
    projection_in = inner.requires_grad_(s.gradients), s.narrow(3 * width)
    projection_out = outer.requires_grad_(s.gradients), s.narrow(width)
    return A(x, x, x, width, 8, *projection_in, None, None, False, 0.0, *projection_out)


def _pool_gradient(s: Inputs) -> A:
    return A(s.image(), kernel_size=3, stride=2, padding=1, return_indices=True)


def _several_labels(s: Inputs) -> A:
    """Each row has four labels of 128, and then the -1 that ends them."""
    labels = (s.integers(128, s.rows, 1) + torch.arange(128, device=s.device)) % 128
    labels[:, 4:] = -1
    return A(s.normal(s.rows, 128), labels)


ACTIVATIONS: dict[str, Maker] = {
    ".gelu .hardswish .leaky_relu .glu .softplus": lambda s: A(s.x()),
    ".prelu": lambda s: A(s.image(), s.normal(CHANNELS)),
    ".dropout": lambda s: A(s.x(), 0.1),
    ".alpha_dropout": lambda s: A(s.x(), 0.1, training=True),
    ".dropout2d": lambda s: A(s.image(), 0.1),
    ".dropout3d": lambda s: A(s.image(3), 0.1),
    ".feature_alpha_dropout.with_train": lambda s: A(s.image(), 0.1, training=True),
    "native_dropout_backward": lambda s: A(s.x(), s.mask(*s.matrix), 1.25),
}

NORMS: dict[str, Maker] = {
    ".layer_norm": lambda s: A(s.x(), (WIDTH,), *_affine(s, WIDTH)),
    "native_layer_norm": lambda s: A(s.x(), (WIDTH,), *_affine(s, WIDTH), 1e-5),
    ".rms_norm": lambda s: A(s.x(), (WIDTH,), s.normal(WIDTH)),
    ".group_norm": lambda s: A(s.image(), 8, *_affine(s)),
    ".instance_norm": lambda s: A(s.image(), None, None, *_affine(s)),
    ".batch_norm": lambda s: A(s.image(), *_statistics(s), *_affine(s), training=True),
    "native_batch_norm _native_batch_norm_legit": lambda s: A(
        s.image(), *_affine(s), *_statistics(s), True, 0.1, 1e-5
    ),
    "_batch_norm_with_update": lambda s: A(s.image(), *_affine(s), *_statistics(s), 0.1, 1e-5),
    ".local_response_norm": lambda s: A(s.image(), 5),
    ".normalize": lambda s: A(s.x()),
    ".cosine_similarity .pairwise_distance": lambda s: A(s.x(), s.x()),
}

LOSSES: dict[str, Maker] = {
    ".mse_loss .l1_loss .smooth_l1_loss .huber_loss": lambda s: A(s.x(), s.x().detach()),
    ".cross_entropy .nll_loss .multi_margin_loss": lambda s: A(s.x(), _labels(s)),
    ".binary_cross_entropy": lambda s: A(s.probabilities(), s.probabilities().detach()),
    """.binary_cross_entropy_with_logits .multilabel_soft_margin_loss .poisson_nll_loss
    .kl_div""": lambda s: A(s.x(), s.probabilities().detach()),
    ".soft_margin_loss .hinge_embedding_loss": lambda s: A(s.x(), _signs(s, *s.matrix)),
    ".margin_ranking_loss": lambda s: A(s.x(), s.x(), _signs(s, *s.matrix)),
    ".cosine_embedding_loss": lambda s: A(s.x(), s.x(), _signs(s, s.rows)),
    ".triplet_margin_loss .triplet_margin_with_distance_loss": lambda s: A(s.x(), s.x(), s.x()),
    ".multilabel_margin_loss": _several_labels,
}

LAYERS: dict[str, Maker] = {
    ".linear": lambda s: A(s.narrow(s.rows, 1024), s.narrow(1024, 1024), s.narrow(1024)),
    ".embedding": lambda s: A(s.normal(4096 * s.k, 1024), s.integers(4096 * s.k, 4 * s.rows)),
    ".one_hot": lambda s: A(_labels(s), WIDTH),
    ".scaled_dot_product_attention": lambda s: A(
        *(s.narrow(s.k, 8, 1024, 64) for _ in range(3)), is_causal=True
    ),
    ".multi_head_attention_forward": _attend_with_heads,
}

SPATIAL: dict[str, Maker] = {
    **{f".conv{n}d": _convolve(n) for n in (1, 2, 3)},
    **{f".conv_transpose{n}d": _upsample(n) for n in (1, 2, 3)},
    **{f".max_unpool{n}d .max_unpool{n}d.grad": _unpool(n) for n in (1, 2, 3)},
    ".max_pool1d .avg_pool1d": lambda s: A(s.image(1), 3, 2, 1),
    ".max_pool2d .avg_pool2d": lambda s: A(s.image(2), 3, 2, 1),
    ".max_pool3d .avg_pool3d": lambda s: A(s.image(3), 2),
    ".adaptive_avg_pool1d .adaptive_max_pool1d": lambda s: A(s.image(1), 100),
    ".adaptive_avg_pool2d .adaptive_max_pool2d": lambda s: A(s.image(2), (7, 7)),
    ".adaptive_avg_pool3d .adaptive_max_pool3d": lambda s: A(s.image(3), (4, 4, 4)),
    "max_pool2d_with_indices_backward": _pool_gradient,
    **{f".interpolate.{x}": _interpolate(x) for x in ("nearest", "nearest-exact", "bilinear")},
    ".interpolate.bicubic": _interpolate("bicubic"),
    ".interpolate.linear": _interpolate("linear", 1),
    ".interpolate.trilinear": _interpolate("trilinear", 3),
    ".interpolate.area": lambda s: A(s.image(), scale_factor=0.5, mode="area"),
    ".upsample_bilinear .upsample_nearest": lambda s: A(s.normal(*_small(s, 2)), scale_factor=2),
    ".pad.constant": lambda s: A(s.image(), (1, 1, 1, 1)),
    ".pad.reflect": lambda s: A(s.image(), (3, 3, 3, 3), "reflect"),
    ".pad.replicate": lambda s: A(s.image(), (1, 1, 1, 1), "replicate"),
    ".pad.replicate_negative": lambda s: A(s.image(), (2, -1, 2, -1), "replicate"),
    ".pad.circular": lambda s: A(s.image(), (1, 1, 1, 1), "circular"),
    ".unfold": lambda s: A(s.normal(2 * s.k, CHANNELS, 64, 64), 3, padding=1),
    ".pixel_shuffle .pixel_unshuffle": lambda s: A(s.image(), 2),
    ".channel_shuffle": lambda s: A(s.image(), 4),
    ".grid_sample": lambda s: A(s.normal(*_small(s, 2)), _grid(s, 2), align_corners=False),
    "grid_sampler_2d": lambda s: A(s.normal(*_small(s, 2)), _grid(s, 2), 0, 0, False),
    "grid_sampler_3d": lambda s: A(s.normal(*_small(s, 3)), _grid(s, 3), 0, 0, False),
}

TABLES = [ACTIVATIONS, NORMS, LOSSES, LAYERS, SPATIAL]
