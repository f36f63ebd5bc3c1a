"""Toolchains, batching, the cache and its locks."""
