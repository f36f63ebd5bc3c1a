"""Reads C++ text and names without a compiler."""
