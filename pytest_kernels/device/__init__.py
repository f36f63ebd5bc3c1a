"""Plain data about GPUs and compiled kernels."""
