"""Generates a translation unit, and traces compiler messages to its entries."""
