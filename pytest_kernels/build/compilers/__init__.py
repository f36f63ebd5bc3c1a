"""Runs a compiler."""
