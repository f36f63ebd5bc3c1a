"""Test HIP kernels with pytest."""
