"""Inputs, error bounds and comparison."""
