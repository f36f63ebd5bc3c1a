"""Lowers LLVM IR to the scalar wave operations of the core."""
