"""Runs PyTorch's own tests of ops and modules, `op_db` and `module_db`, through the backend."""
