"""Builds instances: runs compilers on batches of them, and caches the results."""
