"""Runs hipcc's device code on the CPU, one wave at a time."""
