"""Specs as plain data: kernels, ops, axes, dtypes and architectures. No I/O."""
