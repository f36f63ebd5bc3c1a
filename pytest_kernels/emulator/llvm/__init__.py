"""Translates a kernel's LLVM IR into a wave program."""
