"""Builds with hipcc."""
