"""Lowers inline assembly. The only named registers that it supports are `m0` and `exec`."""
