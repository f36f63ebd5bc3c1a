"""Emits wave operations. It knows nothing of LLVM, so any front end can use it."""
