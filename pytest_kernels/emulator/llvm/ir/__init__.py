"""Parses LLVM IR text, in the form that llvmlite prints."""
