"""Reads LLVM IR, in the one dialect that llvmlite prints."""
