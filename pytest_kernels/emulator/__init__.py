"""Runs compiled device code on the CPU, one wave at a time."""
