"""Reads a code object."""
