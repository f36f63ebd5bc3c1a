"""Adds checks for undefined behaviour to unoptimised LLVM IR, as text."""
