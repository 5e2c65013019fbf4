"""Frit as a backend of `torch.compile`.

fast = torch.compile(model, backend="frit")
"""

from torch._dynamo.backends import registry as _registry

from frit.torch._backend import backend
from frit.torch._errors import EagerWarning, UnsupportedError
from frit.torch._recurrences import gated_delta_net, selective_scan

__all__ = ["EagerWarning", "UnsupportedError", "backend", "gated_delta_net", "selective_scan"]

# An installed package is found by its entry point. In a build tree, importing it serves.
if "frit" not in _registry.list_backends(exclude_tags=()):
    _registry.register_backend(backend, name="frit")
