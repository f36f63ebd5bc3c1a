"""Runs forms of PTX instructions on a real GPU and on the emulator; see docs/internals/ptx.md."""
