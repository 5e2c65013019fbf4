"""Writes Frit's input IR as text, in terms of PyTorch's element types and sizes."""
