"""Parses LLVM IR text, as LLVM 14 to 24 print it."""
