"""Mutation testing: puts one bug at a time into copies of kernels, and runs their tests."""
