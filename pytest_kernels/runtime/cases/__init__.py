"""Runs one case of a spec."""
