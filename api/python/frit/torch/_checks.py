"""Checks on data, for the ops that raise in eager and whose rules in PyTorch do not.

A check is an op that passes a tensor on. So it stays with whatever reads that
tensor, is fused with it, and needs neither a kernel of its own nor a wait.
"""

import torch
from torch import Tensor

torch.library.define(
    "frit::check", "(Tensor x, Tensor holds, str message, bool is_index) -> Tensor"
)
torch.library.register_fake("frit::check", lambda x, *_: torch.empty_like(x))


@torch.library.impl("frit::check", "default")
def _check_in_eager(x: Tensor, holds: Tensor, message: str, is_index: bool) -> Tensor:
    torch._assert_async(holds.all(), message)
    return x.clone()


def check_range(x: Tensor, most: float, expected: str) -> Tensor:
    """Each element lies from 0 to `most`."""
    checked: Tensor = torch.ops.frit.check(x, (x >= 0) & (x <= most), f"expected {expected}", False)
    return checked


def check_probabilities(x: Tensor, role: str) -> Tensor:
    return check_range(x, 1, f"{role} from 0 to 1")


def check_labels(labels: Tensor, count: int, lowest: int = 0) -> Tensor:
    holds, message = (labels >= lowest) & (labels < count), "a label names none of the classes"
    checked: Tensor = torch.ops.frit.check(labels, holds, message, True)
    return checked
