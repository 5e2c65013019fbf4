"""The known faults of fusion compilers, from cases.py, through the backend in strict mode."""

import pytest

from cases import CASES
from harness.backend import check, fresh_backend  # noqa: F401

TOLERANCES = {"cast_round_trip_is_kept": 0, "norm_with_large_offset": 1e-3}


@pytest.mark.parametrize("name", CASES)
def test_case(name, target):
    function, arguments = CASES[name]()
    compiled = check(function, *arguments, target=target, tolerance=TOLERANCES.get(name))
    assert [module.backend for module in compiled.modules] == [target]
