"""The sweep of the f32 functions measures what it says. `./dev sweep` runs all of it."""

import math

import torch

from sweep import BOUNDS, measure, sweep


def test_errors_are_in_units_of_the_last_place():
    got, exact, errors = torch.tensor(
        [
            (1 + 2**-22, 1, 2),
            (2**-149, 2**-150, 0.5),
            (math.inf, 1e300, 0),
            (math.nan, math.nan, 0),
            (1, math.nan, math.inf),
            (0.0, -0.0, math.inf),
            (3e38, math.inf, math.inf),
        ],
        dtype=torch.float64,
    ).T.contiguous()
    assert measure(got, exact).tolist() == errors.tolist()


def test_a_coarse_sweep_finds_a_rounding_error():
    for name in "exp", "powf":
        assert 0.4 < sweep(name, "cpu", stride=65537)[0] <= BOUNDS[name]
