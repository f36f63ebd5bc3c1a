"""Builds with nvcc."""
